//! WebDataset tar shards as a feedline source.
