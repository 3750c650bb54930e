//! Holds the parsed logs, at four bytes a key, so that each file is read once and then closed
//! however its ranks and steps are interleaved. A long log goes to a temporary file.

use std::io::{self, Read, Seek, SeekFrom, Write};

use antidote::Mutex;
use feedline_core::{Error, Result};
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 16 << 20;

/// Some batches of one segment, end to end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    offset: u64,
    words: usize,
    pub(crate) keys: u32,
    /// The thread that numbered its keys.
    thread: u8,
}

#[derive(Debug)]
pub(crate) struct Spool {
    file: Mutex<SpooledTempFile>,
    /// For each thread, the final number of each key that it numbered.
    pub(crate) numbers: Vec<Vec<u32>>,
    /// It holds only one key in 2 to this power.
    pub(crate) halvings: u32,
}

impl Spool {
    pub(crate) fn new(halvings: u32) -> Self {
        Self { file: Mutex::new(SpooledTempFile::new(IN_MEMORY)), numbers: Vec::new(), halvings }
    }

    pub(crate) fn write(&self, words: &[u32], keys: usize, thread: usize) -> Result<Chunk> {
        self.with(|file| {
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(bytemuck::cast_slice(words))?;
            Ok(Chunk { offset, words: words.len(), keys: keys as u32, thread: thread as u8 })
        })
    }

    pub(crate) fn read(&self, chunk: Chunk, words: &mut Vec<u32>) -> Result<()> {
        words.resize(chunk.words, 0);
        self.with(|file| {
            file.seek(SeekFrom::Start(chunk.offset))?;
            file.read_exact(bytemuck::cast_slice_mut(words))
        })?;
        let (numbers, mut at) = (&self.numbers[usize::from(chunk.thread)], 0);
        while let Some(record) = Record::read(&words[at..]) {
            let (keys, size) = (record.keys.len(), record.words());
            for key in &mut words[at + Record::HEAD..][..keys] {
                *key = numbers[*key as usize];
            }
            at += size;
        }
        Ok(())
    }

    fn with<T>(&self, work: impl FnOnce(&mut SpooledTempFile) -> io::Result<T>) -> Result<T> {
        work(&mut self.file.lock()).map_err(|error| {
            Error::at(format_args!("a file in {}", std::env::temp_dir().display()), error)
                .cure("set TMPDIR to a folder with room")
        })
    }
}

/// One batch in a chunk.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) step: u64,
    pub(crate) keys: &'a [u32],
    pub(crate) epochs: &'a [u32],
}

impl<'a> Record<'a> {
    const HEAD: usize = 4;

    pub(crate) fn write(self, words: &mut Vec<u32>) {
        let Self { step, keys, epochs } = self;
        words.extend([step as u32, (step >> 32) as u32, keys.len() as u32, epochs.len() as u32]);
        words.extend_from_slice(keys);
        words.extend_from_slice(epochs);
    }

    pub(crate) fn read(words: &'a [u32]) -> Option<Self> {
        let (&[low, high, keys, epochs], rest) = words.split_first_chunk::<{ Record::HEAD }>()?;
        let (keys, rest) = rest.split_at(keys as usize);
        let step = u64::from(high) << 32 | u64::from(low);
        Some(Self { step, keys, epochs: &rest[..epochs as usize] })
    }

    pub(crate) fn words(self) -> usize {
        Self::HEAD + self.keys.len() + self.epochs.len()
    }
}
