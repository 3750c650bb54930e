//! Reading a compressed shard, which cannot seek.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use feedline_core::{Error, Result};
use flate2::bufread::GzDecoder;

use crate::index::Summary;
use crate::scan::{Input, broken};
use crate::shard::Shard;

pub(crate) const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A shard that has links, or whose samples' members lie apart, is inflated whole.
const MOST_SCATTERED_BYTES: u64 = 4 << 30;
/// How much is inflated between two looks at whether the loader still wants it.
const STRIDE: u64 = 4 << 20;

/// Inflates the members of a gzip file, and passes over zeros after any of them, as `gzip` does.
#[derive(Debug)]
pub struct Inflater<R> {
    /// The current member, until the file ends.
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> Inflater<R> {
    /// Starts to read `file`.
    pub fn new(file: R) -> Self {
        Self { member: Some(GzDecoder::new(file)) }
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let len = member.read(bytes)?;
            if len > 0 || bytes.is_empty() {
                return Ok(len);
            }
            let has_more = skip_zeros(member.get_mut())?;
            let ended = self.member.take().filter(|_| has_more);
            self.member = ended.map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Says whether anything follows the zeros.
fn skip_zeros(file: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = file.fill_buf()?;
        match buffered.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffered.is_empty()),
            zeros => file.consume(zeros),
        }
    }
}

impl<R: BufRead> Input for Inflater<R> {}

pub(crate) fn inflate<R: Read>(file: R) -> Inflater<BufReader<R>> {
    Inflater::new(BufReader::with_capacity(32 << 10, file))
}

pub(crate) fn check_size(summary: &Summary) -> Result<()> {
    if summary.gzip && summary.needs_seeking() && summary.tar_bytes > MOST_SCATTERED_BYTES {
        let message = "it is compressed and over 4 GiB, and has links or samples whose members are not adjacent";
        return Err(Error::new(message)
            .cure("decompress it, or make it with tar --sort=name -h --hard-dereference"));
    }
    Ok(())
}

type Archive = BufReader<Inflater<BufReader<Box<dyn Input + Send>>>>;

/// Where one stream of reads has got to, and in which shard.
#[derive(Default)]
pub(crate) enum Cursor {
    #[default]
    Closed,
    Streaming(usize, Box<Archive>, u64),
    Whole(usize, Arc<Vec<u8>>),
}

impl Cursor {
    /// Fills `bytes` from `offset` of the archive in `shard`, which is the data set's shard `number`.
    pub(crate) fn copy(
        &mut self,
        (number, shard): (usize, &Shard),
        offset: u64,
        bytes: &mut [u8],
        still_wanted: &(impl Fn() -> Result<()> + Clone + Send + 'static),
    ) -> Result<()> {
        let failed = |error: io::Error| shard.file.blame(broken(error));
        let end = offset + bytes.len() as u64;
        match self {
            Self::Whole(open, whole) if *open == number => {
                bytes.copy_from_slice(
                    whole.get(offset as usize..end as usize).ok_or_else(|| shard.changed())?,
                );
                Ok(())
            }
            Self::Streaming(open, reader, at) if *open == number && *at <= offset => {
                while *at < offset {
                    still_wanted()?;
                    let stride = STRIDE.min(offset - *at);
                    io::copy(&mut reader.take(stride), &mut io::sink()).map_err(failed)?;
                    *at += stride;
                }
                reader.read_exact(bytes).map_err(failed)?;
                *at = end;
                if end == shard.summary.tar_bytes {
                    // The file's checksum comes at its end.
                    io::copy(reader, &mut io::sink()).map_err(failed)?;
                }
                Ok(())
            }
            _ => {
                let open = || shard.file.stream(still_wanted.clone()).map(inflate);
                *self = match shard.summary.needs_seeking() {
                    true => Self::Whole(number, whole(shard, open, still_wanted)?),
                    false => Self::Streaming(
                        number,
                        Box::new(BufReader::with_capacity(32 << 10, open()?)),
                        0,
                    ),
                };
                self.copy((number, shard), offset, bytes, still_wanted)
            }
        }
    }
}

fn whole<R: Read>(
    shard: &Shard,
    open: impl Fn() -> Result<R>,
    still_wanted: &impl Fn() -> Result<()>,
) -> Result<Arc<Vec<u8>>> {
    let mut shared = shard.inflated.lock();
    if let Some(whole) = shared.upgrade() {
        return Ok(whole);
    }
    let (mut reader, mut whole) = (open()?.take(MOST_SCATTERED_BYTES), Vec::new());
    let mut more = || reader.by_ref().take(STRIDE).read_to_end(&mut whole);
    while more().map_err(|error| shard.file.blame(broken(error)))? > 0 {
        still_wanted()?;
    }
    let whole = Arc::new(whole);
    *shared = Arc::downgrade(&whole);
    Ok(whole)
}
