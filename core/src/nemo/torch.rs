//! `torch.randperm` on the CPU, bit for bit.

use alloc::vec::Vec;

const WORDS: usize = 624;
/// From this length on, PyTorch draws 64 bits for each place and shuffles inside out.
const WIDE: u32 = u32::MAX / 20;

/// A `torch.Generator`: the Mersenne Twister MT19937.
#[derive(Clone, Debug)]
pub struct TorchGenerator {
    state: [u32; WORDS],
    at: usize,
}

impl TorchGenerator {
    /// The generator after `manual_seed(seed)`, which uses the low 32 bits.
    pub fn new(seed: u64) -> Self {
        let mut state = [seed as u32; WORDS];
        for at in 1..WORDS {
            let last = state[at - 1];
            state[at] = (last ^ (last >> 30)).wrapping_mul(1_812_433_253).wrapping_add(at as u32);
        }
        Self { state, at: 0 }
    }

    /// What `torch.randperm(len, generator=...)` gives next.
    pub fn randperm(&mut self, len: u32) -> Vec<u32> {
        let mut values: Vec<u32> = (0..len).collect();
        if len < WIDE {
            for place in 0..len.saturating_sub(1) {
                values.swap(place as usize, (place + self.next() % (len - place)) as usize);
            }
        } else {
            for place in 0..u64::from(len) {
                let wide = u64::from(self.next()) << 32 | u64::from(self.next());
                values.swap(place as usize, (wide % (place + 1)) as usize);
            }
        }
        values
    }

    fn next(&mut self) -> u32 {
        let (at, after) = (self.at, (self.at + 1) % WORDS);
        let joined = (self.state[at] & 0x8000_0000) | (self.state[after] & 0x7fff_ffff);
        let mut word =
            self.state[(at + 397) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        (self.state[at], self.at) = (word, after);
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }
}
