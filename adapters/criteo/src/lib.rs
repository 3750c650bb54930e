//! Criteo click logs as a feedline source, from raw days to DLRM batches.
