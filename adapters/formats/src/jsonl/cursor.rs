//! JSON's tokens, with the `NaN` and `Infinity` that Python writes.

use std::borrow::Cow;

use feedline_core::{Error, Result};
use memchr::{memchr, memchr2};

use crate::record_values::utf8;

const MAX_DEPTH: usize = 128;

/// A value that is no string, list or object.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Signed(i64),
    /// An integer above `i64::MAX`.
    Unsigned(u64),
    Float(f64),
    /// A number that no 64-bit type holds.
    OutOfRange,
}

/// A place in a JSON text.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, depth: 0 }
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        Error::new(match self.at < self.bytes.len() {
            true => format!("invalid JSON: expected {what} at column {}", self.at + 1),
            false => format!("invalid JSON: it ends where {what} is expected"),
        })
    }

    /// The next byte that is not white space.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Fails unless only white space is left.
    pub(super) fn end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("the end of the line")))
    }

    /// Calls `item` for each part of the list or the object that opens at the cursor.
    #[inline]
    fn parts(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(Error::new(format!("the JSON is nested over {MAX_DEPTH} levels deep")));
        }
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        if !self.eat(close) {
            item(self)?;
            while self.eat(b',') {
                item(self)?;
            }
            if !self.eat(close) {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// Calls `item` at each item of a list, whose `[` was peeked.
    #[inline]
    pub(super) fn items(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.parts(b']', item)
    }

    /// Calls `member` at each value of an object, whose `{` was peeked.
    pub(super) fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, RawString<'a>) -> Result<()>,
    ) -> Result<()> {
        self.parts(b'}', |cursor| {
            let key = cursor.string()?;
            if !cursor.eat(b':') {
                return Err(cursor.expected("`:`"));
            }
            member(cursor, key)
        })
    }

    pub(super) fn string(&mut self) -> Result<RawString<'a>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string in double quotes"));
        }
        let (start, mut has_escapes) = (self.at, false);
        loop {
            let rest = self.bytes.get(self.at..).unwrap_or_default();
            let Some(len) = memchr2(b'"', b'\\', rest) else {
                self.at = self.bytes.len();
                return Err(self.expected("a closing quote"));
            };
            self.at += len + 1;
            if rest[len] == b'"' {
                return Ok(RawString { bytes: &self.bytes[start..self.at - 1], has_escapes });
            }
            (self.at, has_escapes) = (self.at + 1, true);
        }
    }

    #[inline]
    pub(super) fn scalar(&mut self) -> Result<Scalar> {
        const WORDS: [(&str, Scalar); 6] = [
            ("null", Scalar::Null),
            ("true", Scalar::Bool(true)),
            ("false", Scalar::Bool(false)),
            ("NaN", Scalar::Float(f64::NAN)),
            ("Infinity", Scalar::Float(f64::INFINITY)),
            ("-Infinity", Scalar::Float(f64::NEG_INFINITY)),
        ];
        self.peek();
        let rest = &self.bytes[self.at..];
        if let [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] = rest {
            return self.number();
        }
        let known = WORDS.iter().find(|(word, _)| rest.starts_with(word.as_bytes()));
        let (word, scalar) = known.ok_or_else(|| self.expected("a value"))?;
        self.at += word.len();
        Ok(*scalar)
    }

    #[inline]
    fn number(&mut self) -> Result<Scalar> {
        let start = self.at;
        let is_negative = self.bytes[start] == b'-';
        self.at += usize::from(is_negative);
        let mut magnitude = Some(0u64);
        // A zero is a whole number, so that `007` is refused.
        if self.bytes[self.at] == b'0' {
            self.at += 1;
        } else {
            while let Some(digit @ b'0'..=b'9') = self.bytes.get(self.at) {
                let digit = u64::from(digit - b'0');
                magnitude = magnitude.and_then(|it| it.checked_mul(10)?.checked_add(digit));
                self.at += 1;
            }
        }
        if let Some(b'.' | b'e' | b'E') = self.bytes.get(self.at) {
            return self.float(start);
        }
        let integer = magnitude.and_then(|magnitude| match is_negative {
            true => 0i64.checked_sub_unsigned(magnitude).map(Scalar::Signed),
            false => Some(magnitude.try_into().map_or(Scalar::Unsigned(magnitude), Scalar::Signed)),
        });
        Ok(integer.unwrap_or(Scalar::OutOfRange))
    }

    /// The number from `start`, whose whole part has been passed.
    fn float(&mut self, start: usize) -> Result<Scalar> {
        if self.bytes[self.at] == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.bytes.get(self.at) {
            self.at += 1 + usize::from(matches!(self.bytes.get(self.at + 1), Some(b'+' | b'-')));
            self.digits()?;
        }
        let number: f64 = utf8(&self.bytes[start..self.at])?.parse().map_err(Error::other)?;
        Ok(if number.is_finite() { Scalar::Float(number) } else { Scalar::OutOfRange })
    }

    fn digits(&mut self) -> Result<()> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    /// Passes over one value, and gives its text. Only its structure is checked.
    pub(super) fn skip(&mut self) -> Result<&'a [u8]> {
        let (first, start) = (self.peek(), self.at);
        match first {
            Some(b'"') => self.string().map(drop),
            Some(b'[') => self.items(|cursor| cursor.skip().map(drop)),
            Some(b'{') => self.members(|cursor, _| cursor.skip().map(drop)),
            _ => self.scalar().map(drop),
        }?;
        Ok(&self.bytes[start..self.at])
    }
}

/// What lies between a string's quotes.
#[derive(Clone, Copy)]
pub(super) struct RawString<'a> {
    bytes: &'a [u8],
    has_escapes: bool,
}

impl<'a> RawString<'a> {
    pub(super) fn text(self) -> Result<Cow<'a, str>> {
        let mut rest = utf8(self.bytes)?;
        if !self.has_escapes {
            return Ok(rest.into());
        }
        let mut text = String::with_capacity(rest.len());
        // Python escapes every letter of a text that is not Latin, so look before searching.
        let next = |rest: &str| match rest.starts_with('\\') {
            true => Some(0),
            false => memchr(b'\\', rest.as_bytes()),
        };
        while let Some(at) = next(rest) {
            text.push_str(&rest[..at]);
            let (letter, len) = unescape(&rest.as_bytes()[at..]).ok_or_else(|| {
                let escape: String = rest[at..].chars().take(6).collect();
                Error::new(format!("the escape at `{escape}` stands for no character"))
            })?;
            text.push(letter);
            rest = &rest[at + len..];
        }
        text.push_str(rest);
        Ok(text.into())
    }
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn unescape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let letter = match *bytes.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => byte.into(),
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let first = unit(0)?;
            if let Some(letter) = char::from_u32(first) {
                return Some((letter, 6));
            }
            return Some((char::decode_utf16([first as u16, unit(6)? as u16]).next()?.ok()?, 12));
        }
    };
    Some((letter, 2))
}
