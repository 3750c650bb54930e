//! Log events and their parsers.
