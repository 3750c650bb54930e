//! Threads, prefetch, stages and checkpoints for feedline pipelines.
