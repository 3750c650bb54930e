//! Feeds a training run, and proves what it fed.
