//! The heatmap of samples against steps.
