//! What a loader and its worker processes send each other. Both ends are this build, on one host.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;

use feedline::{Array, Example, Value};

use crate::values::{DTYPES, dtype_number};

const NULL: u64 = 0;
const TEXT: u64 = 1;
const BINARY: u64 = 2;
/// The tag of an array is this, plus the number of its type.
const ARRAY: u64 = 3;

/// One end of a connection.
pub(crate) struct Wire {
    input: BufReader<UnixStream>,
    output: BufWriter<UnixStream>,
}

impl Wire {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        Ok(Self { input: BufReader::new(stream.try_clone()?), output: BufWriter::new(stream) })
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    pub(crate) fn put_word(&mut self, word: u64) -> io::Result<()> {
        self.output.write_all(&word.to_ne_bytes())
    }

    pub(crate) fn word(&mut self) -> io::Result<u64> {
        let mut word = [0; 8];
        self.input.read_exact(&mut word).map(|()| u64::from_ne_bytes(word))
    }

    pub(crate) fn put_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put_word(bytes.len() as u64)?;
        self.output.write_all(bytes)
    }

    pub(crate) fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.word()? as usize];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    pub(crate) fn text(&mut self) -> io::Result<String> {
        String::from_utf8(self.bytes()?).map_err(io::Error::other)
    }

    pub(crate) fn put_example(&mut self, example: &Example) -> io::Result<()> {
        self.put_word(example.iter().len() as u64)?;
        for (name, value) in example.iter() {
            self.put_bytes(name.as_bytes())?;
            match value {
                Value::Array(array) if array.is_binary() => {
                    self.put_word(BINARY)?;
                    self.put_bytes(array.bytes())?;
                }
                Value::Array(array) => {
                    self.put_word(ARRAY + dtype_number(array.dtype()) as u64)?;
                    self.put_word(array.shape().len() as u64)?;
                    array.shape().iter().try_for_each(|&side| self.put_word(side as u64))?;
                    self.output.write_all(array.bytes())?;
                }
                Value::Text(text) => {
                    self.put_word(TEXT)?;
                    self.put_bytes(text.as_bytes())?;
                }
                _ => self.put_word(NULL)?,
            }
        }
        Ok(())
    }

    pub(crate) fn example(&mut self) -> io::Result<Example> {
        let mut example = Example::new();
        for _ in 0..self.word()? {
            let name = self.text()?;
            let value = match self.word()? {
                NULL => Value::Null,
                TEXT => self.text()?.into(),
                BINARY => Array::binary(&self.bytes()?).into(),
                tag => {
                    let shape = (0..self.word()?).map(|_| self.word().map(|side| side as usize));
                    let shape = shape.collect::<io::Result<Vec<_>>>()?;
                    let mut array = Array::zeros(DTYPES[(tag - ARRAY) as usize].0, &shape);
                    self.input.read_exact(array.bytes_mut())?;
                    array.into()
                }
            };
            example.set(&name, value);
        }
        Ok(example)
    }
}
