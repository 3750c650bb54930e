//! One member's headers: ustar, PAX and GNU. And WebDataset's rule for keys and fields.

use std::borrow::Cow;

pub(crate) const BLOCK: usize = 512;
/// The most bytes of one member's headers, long names and PAX records included.
const MAX_HEADERS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    HardLink,
    SymbolicLink,
    /// A folder, a device or a label: nothing that a sample could hold.
    Empty,
    Unknown,
}

impl Kind {
    pub(crate) fn is_link(self) -> bool {
        matches!(self, Self::HardLink | Self::SymbolicLink)
    }
}

#[derive(Debug)]
pub(crate) struct Member<'a> {
    pub(crate) kind: Kind,
    pub(crate) name: Cow<'a, [u8]>,
    /// A link's target, as it is written.
    pub(crate) link: &'a [u8],
    /// The bytes of the headers, after which the data starts.
    pub(crate) headers: usize,
    pub(crate) size: u64,
}

impl Member<'_> {
    /// The bytes from the first header to the next member.
    pub(crate) fn span(&self) -> u64 {
        self.headers as u64 + self.size.next_multiple_of(BLOCK as u64)
    }
}

#[derive(Debug)]
pub(crate) enum Parsed<'a> {
    Member(Member<'a>),
    /// The block of zeros that ends an archive.
    End,
    /// The headers go on up to this length.
    Need(usize),
}

/// What PAX and GNU headers say in place of the member's own.
#[derive(Default)]
struct Extended<'a> {
    name: Option<&'a [u8]>,
    link: Option<&'a [u8]>,
    size: Option<u64>,
}

/// Parses the headers at the start of `bytes`. Their checksums are tested only if `check` is set.
#[inline]
pub(crate) fn parse(bytes: &[u8], check: bool) -> Result<Parsed<'_>, &'static str> {
    let (mut at, mut long) = (0, Extended::default());
    loop {
        let Some(header) = bytes.get(at..).and_then(<[u8]>::first_chunk::<BLOCK>) else {
            return Ok(Parsed::Need(at + BLOCK));
        };
        if at == 0 && header[0] == 0 && *header == [0; BLOCK] {
            return Ok(Parsed::End);
        }
        if check && !checksum_holds(header) {
            return Err("a header's checksum is wrong");
        }
        let size = number(&header[124..136]).ok_or("a header's size is not a number")?;
        at += BLOCK;
        let (kind, has_data) = match header[156] {
            b'0' | 0 | b'7' => (Kind::File, true),
            b'1' => (Kind::HardLink, false),
            b'2' => (Kind::SymbolicLink, false),
            b'3'..=b'6' => (Kind::Empty, false),
            b'D' | b'V' => (Kind::Empty, true),
            b'S' => return Err(SPARSE),
            b'M' => return Err("a member continues from another volume, which is not supported"),
            flag @ (b'x' | b'X' | b'g' | b'L' | b'K') => {
                if size + at as u64 > MAX_HEADERS as u64 {
                    return Err("a member has over 1 MiB of headers");
                }
                let end = at + (size as usize).next_multiple_of(BLOCK);
                let Some(body) = bytes.get(at..at + size as usize) else {
                    return Ok(Parsed::Need(end + BLOCK));
                };
                match flag {
                    b'L' => long.name = Some(text(body)),
                    b'K' => long.link = Some(text(body)),
                    b'x' | b'X' => pax(body, &mut long)?,
                    b'g' if sets_name_or_size(body)? => {
                        return Err("a global PAX header sets every member's path or size");
                    }
                    // Otherwise it stands alone, and may be the last before the end block.
                    b'g' if at == BLOCK => {
                        let name = Cow::Borrowed(text(&header[..100]));
                        return Ok(Parsed::Member(Member {
                            kind: Kind::Empty,
                            name,
                            link: &[],
                            headers: at,
                            size,
                        }));
                    }
                    _ => {}
                }
                at = end;
                continue;
            }
            _ => (Kind::Unknown, true),
        };
        let name = match long.name {
            Some(name) => Cow::Borrowed(name),
            // GNU headers have other things where POSIX has the prefix.
            None if header[345] != 0 && &header[257..263] == b"ustar\0" => {
                Cow::Owned([text(&header[345..500]), b"/", text(&header[..100])].concat())
            }
            None => Cow::Borrowed(text(&header[..100])),
        };
        let size = if has_data { long.size.unwrap_or(size) } else { 0 };
        // Old archives mark a folder only by its slash.
        let is_folder = kind == Kind::File && size == 0 && name.ends_with(b"/");
        let kind = if is_folder { Kind::Empty } else { kind };
        let link = match kind {
            Kind::HardLink | Kind::SymbolicLink => long.link.unwrap_or(text(&header[157..257])),
            _ => &[],
        };
        return Ok(Parsed::Member(Member { kind, name, link, headers: at, size }));
    }
}

const SPARSE: &str = "a member is a sparse file; make the shard without tar's --sparse";
/// Far more than any file, and small enough that no sum of offsets overflows.
const MAX_SIZE: u64 = 1 << 60;

fn text(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

/// Octal digits, or GNU's base 256 if the top bit is set.
fn number(field: &[u8]) -> Option<u64> {
    let value = match field {
        [0x80, rest @ ..] => rest
            .iter()
            .try_fold(0u64, |sum, &byte| Some(sum.checked_mul(256)? | u64::from(byte)))?,
        _ => {
            let digits =
                field.trim_ascii_start().iter().take_while(|&&byte| byte != 0 && byte != b' ');
            let digit =
                |&byte: &u8| Some(u64::from(byte.wrapping_sub(b'0'))).filter(|&digit| digit < 8);
            digits.map(digit).try_fold(0, |sum, digit| Some(sum * 8 + digit?))?
        }
    };
    (value <= MAX_SIZE).then_some(value)
}

/// Old writers summed the bytes as signed.
fn checksum_holds(header: &[u8; BLOCK]) -> bool {
    let sum = |value: fn(&u8) -> i32| {
        let total: i32 = header.iter().map(value).sum();
        u64::try_from(total - header[148..156].iter().map(value).sum::<i32>() + 8 * i32::from(b' '))
            .ok()
    };
    let stored = number(&header[148..156]);
    stored.is_some()
        && (stored == sum(|&byte| byte.into()) || stored == sum(|&byte| (byte as i8).into()))
}

fn sets_name_or_size(body: &[u8]) -> Result<bool, &'static str> {
    let mut long = Extended::default();
    pax(body, &mut long)?;
    Ok(long.name.is_some() || long.size.is_some())
}

/// Reads records of the form `LENGTH key=value\n`. An empty value undoes an earlier one.
fn pax<'a>(mut body: &'a [u8], long: &mut Extended<'a>) -> Result<(), &'static str> {
    const MALFORMED: &str = "a PAX header is malformed";
    let decimal = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    while body.first().is_some_and(|&byte| byte != 0) {
        let space = memchr::memchr(b' ', body).ok_or(MALFORMED)?;
        let len = decimal(&body[..space]).and_then(|len| len.try_into().ok()).ok_or(MALFORMED)?;
        let record = body
            .get(space + 1..len)
            .and_then(|record| record.strip_suffix(b"\n"))
            .ok_or(MALFORMED)?;
        if let Some(path) = record.strip_prefix(b"path=") {
            long.name = Some(path).filter(|path| !path.is_empty());
        } else if let Some(path) = record.strip_prefix(b"linkpath=") {
            long.link = Some(path).filter(|path| !path.is_empty());
        } else if record == b"size=" {
            long.size = None;
        } else if let Some(digits) = record.strip_prefix(b"size=") {
            long.size = Some(decimal(digits).filter(|&size| size <= MAX_SIZE).ok_or(MALFORMED)?);
        } else if record.starts_with(b"GNU.sparse.") {
            return Err(SPARSE);
        }
        body = &body[len..];
    }
    Ok(())
}

/// What a member's name makes of it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Name<'a> {
    /// The path up to the first dot of the base name, and the rest.
    Field { key: &'a [u8], field: &'a [u8] },
    /// A dot file, such as those that macOS leaves behind.
    Hidden,
    /// A name with no dot, or one like `__meta__`.
    Other,
}

#[inline]
pub(crate) fn split_name(name: &[u8]) -> Name<'_> {
    let base = name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let is_meta = || {
        name.split(|&byte| byte == b'/')
            .next()
            .is_some_and(|top| top.len() >= 4 && top.ends_with(b"__"))
    };
    match name[base..].iter().position(|&byte| byte == b'.') {
        Some(0) => Name::Hidden,
        Some(_) if name.starts_with(b"__") && is_meta() => Name::Other,
        Some(dot) => Name::Field { key: &name[..base + dot], field: &name[base + dot + 1..] },
        None => Name::Other,
    }
}

/// Appends a field's name, in lower case.
pub(crate) fn push_field(field: &[u8], out: &mut String) {
    match field.is_ascii() {
        true => out.extend(field.iter().map(|byte| char::from(byte.to_ascii_lowercase()))),
        false => out.push_str(&String::from_utf8_lossy(field).to_lowercase()),
    }
}

#[cfg(test)]
mod tests {
    use ::tar::{EntryType, Header};

    use super::*;

    fn member(kind: EntryType, name: &str, data: &str) -> Vec<u8> {
        let mut header = Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(data.len() as u64);
        header.set_cksum();
        let mut bytes = [header.as_bytes(), data.as_bytes()].concat();
        bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
        bytes
    }

    fn first(bytes: &[u8]) -> Result<(Kind, u64), &'static str> {
        match parse(bytes, true)? {
            Parsed::Member(member) => Ok((member.kind, member.size)),
            other => panic!("{other:?}"),
        }
    }

    fn after(kind: EntryType, records: &str) -> Result<(Kind, u64), &'static str> {
        first(&[member(kind, "pax", records), member(EntryType::Regular, "a.txt", "abc")].concat())
    }

    #[test]
    fn a_pax_size_overrides_the_headers_unless_it_is_empty() {
        assert_eq!(
            after(EntryType::XHeader, "19 size=9000000000\n"),
            Ok((Kind::File, 9_000_000_000))
        );
        assert_eq!(after(EntryType::XHeader, "9 size=1\n8 size=\n"), Ok((Kind::File, 3)));
    }

    #[test]
    fn a_global_header_that_would_change_the_members_is_refused() {
        for records in ["9 size=1\n", "14 path=b.txt\n"] {
            assert!(after(EntryType::XGlobalHeader, records).unwrap_err().contains("global"));
        }
        assert_eq!(after(EntryType::XGlobalHeader, "13 comment=a\n"), Ok((Kind::Empty, 13)));
    }

    #[test]
    fn a_name_that_ends_in_a_slash_is_a_folder_only_if_it_has_no_data() {
        assert_eq!(first(&member(EntryType::Regular, "a.b/", "")), Ok((Kind::Empty, 0)));
        assert_eq!(first(&member(EntryType::Regular, "a.b/", "abc")), Ok((Kind::File, 3)));
        assert_eq!(split_name(b"a.b/"), Name::Other);
    }
}
