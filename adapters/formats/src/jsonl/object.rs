//! A JSON value as fields, in one pass and with no tree.

use feedline_core::{Error, Result};
use feedline_loader::{Example, Value};

use super::cursor::{Cursor, Scalar};
use super::list;
use crate::Columns;
use crate::record_values::{in_field, set};

/// Each nested field repeats the names around it.
const MAX_NAME_BYTES: usize = 4096;

/// The wanted fields of a line, which must hold one object.
pub(crate) fn read_line(line: &[u8], columns: &Columns) -> Result<Example> {
    let (mut cursor, mut example) = (Cursor::new(line), Example::new());
    if cursor.peek() != Some(b'{') {
        return Err(Error::new("it is not a JSON object"));
    }
    Flattener { name: String::new(), columns, example: &mut example }.object(&mut cursor)?;
    cursor.end().map(|()| example)
}

/// Adds any JSON value to `example`: as the field `name`, or an object as the fields `name/…`.
#[cfg(feature = "mds")]
pub(crate) fn add(example: &mut Example, name: &str, json: &[u8], columns: &Columns) -> Result<()> {
    let mut cursor = Cursor::new(json);
    Flattener { name: name.into(), columns, example }.value(&mut cursor)?;
    cursor.end().map_err(in_field(name))
}

struct Flattener<'a> {
    /// The name of the value at the cursor.
    name: String,
    columns: &'a Columns,
    example: &'a mut Example,
}

impl Flattener<'_> {
    fn object(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let prefix = self.name.len();
        cursor.members(|cursor, key| {
            self.name.truncate(prefix);
            match key.text() {
                Ok(key) => self.name.push_str(&key),
                // No one can have asked for it by name, so it matters only if all are wanted.
                Err(_) if !self.columns.wants(&format!("{}\u{fffd}", self.name)) => {
                    return cursor.skip().map(drop);
                }
                Err(error) => return Err(error.context("a key")),
            }
            self.value(cursor)
        })
    }

    fn value(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let is_object = cursor.peek() == Some(b'{');
        let is_wanted = match is_object {
            true if self.name.len() <= MAX_NAME_BYTES => self.columns.wants_within(&self.name),
            _ => self.columns.wants(&self.name),
        };
        if !is_wanted {
            return cursor.skip().map(drop);
        }
        if self.name.len() > MAX_NAME_BYTES {
            return Err(Error::new(format!("a field's name has over {MAX_NAME_BYTES} bytes")));
        }
        if is_object {
            self.name.push('/');
            return self.object(cursor);
        }
        let value = leaf(cursor).map_err(in_field(&self.name))?;
        let before = self.example.iter().len();
        set(self.example, &self.name, value)?;
        if self.example.iter().len() == before {
            return Err(Error::new(format!("the field {} occurs twice", self.name)));
        }
        Ok(())
    }
}

fn leaf(cursor: &mut Cursor<'_>) -> Result<Value> {
    Ok(match cursor.peek() {
        Some(b'"') => cursor.string()?.text()?.into_owned().into(),
        Some(b'[') => list::read(cursor)?,
        _ => match cursor.scalar()? {
            Scalar::Null => Value::Null,
            Scalar::Bool(flag) => flag.into(),
            Scalar::Signed(integer) => integer.into(),
            Scalar::Unsigned(integer) => integer.into(),
            Scalar::Float(float) => float.into(),
            Scalar::OutOfRange => return Err(Error::new(list::OUT_OF_RANGE)),
        },
    })
}
