//! Staging memory for CPU devices, for large pieces that they cannot use in place.
//!
//! The CPU plugin would copy such a piece into memory that it has just allocated, and most of the
//! time would go to page faults. Here that one copy goes into recycled memory.

use std::num::NonZero;
use std::sync::Arc;

use feedline_core::Result;
use feedline_loader::{Lease, Recycler, parallel_map};
use parking_lot::Mutex;

use crate::{Piece, form};

/// What the CPU plugin needs to use memory in place.
const ALIGNMENT: usize = 64;
/// The allocator recycles smaller pieces by itself.
const MIN_PIECE_BYTES: usize = 1 << 17;
/// The plugin's own loops are better at shorter runs.
const MIN_RUN_BYTES: usize = 256;
/// The bytes that a thread takes at a time, which are enough to pay for starting it.
const CHUNK_BYTES: usize = 1 << 20;
const MAX_THREADS: usize = 4;
const MAX_SPARE: usize = 64;

/// A piece's values in row-major order.
pub(super) struct Staged {
    memory: Lease<Vec<u8>>,
    start: usize,
}

impl Staged {
    pub(super) fn data(&self) -> *const u8 {
        self.memory[self.start..].as_ptr()
    }
}

pub(super) struct Staging {
    spare: Recycler<Vec<u8>>,
    threads: usize,
}

impl Staging {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { spare: Recycler::new(MAX_SPARE), threads: cores.min(MAX_THREADS) }
    }

    /// A copy of the piece, unless the plugin can use it in place or would copy it as quickly.
    pub(super) fn stage(&self, piece: &Piece<'_>) -> Result<Option<Arc<Staged>>> {
        let (dtype, shape, bytes) = (piece.dtype(), piece.shape(), piece.bytes());
        let len = dtype.size() * shape.iter().product::<usize>();
        let runs: Vec<&[u8]> = match piece.strides() {
            _ if len < MIN_PIECE_BYTES => return Ok(None),
            None if bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) => return Ok(None),
            None => vec![bytes],
            Some(strides) => {
                let runs = form::runs(dtype, shape, strides);
                runs.take_while(|run| run.len() >= MIN_RUN_BYTES).map(|run| &bytes[run]).collect()
            }
        };
        let Some(run_len) = runs.first().map(|run| run.len()) else { return Ok(None) };

        let mut memory = self.spare.take();
        if memory.len() < len + ALIGNMENT {
            *memory = vec![0; len + ALIGNMENT];
        }
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let shares: Vec<_> =
            memory[start..][..len].chunks_mut(CHUNK_BYTES).enumerate().map(Mutex::new).collect();
        parallel_map(&shares, self.threads, |share| {
            let (number, out) = &mut *share.lock();
            let mut done = 0;
            while done < out.len() {
                let at = *number * CHUNK_BYTES + done;
                let run = &runs[at / run_len][at % run_len..];
                let count = run.len().min(out.len() - done);
                out[done..][..count].copy_from_slice(&run[..count]);
                done += count;
            }
            Ok(())
        })?;
        drop(shares);
        Ok(Some(Arc::new(Staged { memory, start })))
    }
}
