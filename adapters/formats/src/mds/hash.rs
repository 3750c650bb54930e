//! The hashes that `index.json` may list for a shard.

use std::collections::BTreeMap;
use std::hash::Hasher as _;

use feedline_core::{Error, Result};
use sha2::Digest;
use twox_hash::{XxHash3_64, XxHash3_128, XxHash32, XxHash64};

/// A hash under way.
trait Algorithm {
    fn update(&mut self, bytes: &[u8]);
    fn hex(self: Box<Self>) -> String;
}

struct Cryptographic<D>(D);

impl<D: Digest> Algorithm for Cryptographic<D> {
    fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn hex(self: Box<Self>) -> String {
        self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

macro_rules! xxhash {
    ($($hasher:ty: $finish:ident, $digits:literal);*) => {$(
        impl Algorithm for $hasher {
            fn update(&mut self, bytes: &[u8]) {
                self.write(bytes);
            }

            fn hex(self: Box<Self>) -> String {
                format!("{:01$x}", self.$finish(), $digits)
            }
        }
    )*};
}
xxhash!(XxHash32: finish_32, 8; XxHash64: finish, 16; XxHash3_64: finish, 16; XxHash3_128: finish_128, 32);

type Start = fn() -> Box<dyn Algorithm>;

fn xx<H: Algorithm + Default + 'static>() -> Box<dyn Algorithm> {
    Box::<H>::default()
}

fn digest<D: Digest + 'static>() -> Box<dyn Algorithm> {
    Box::new(Cryptographic(D::new()))
}

/// By Python's names, with the fastest first.
const ALGORITHMS: [(&str, Start); 17] = [
    ("xxh3_64", xx::<XxHash3_64>),
    ("xxh3_128", xx::<XxHash3_128>),
    ("xxh128", xx::<XxHash3_128>),
    ("xxh64", xx::<XxHash64>),
    ("xxh32", xx::<XxHash32>),
    ("sha1", digest::<sha1::Sha1>),
    ("sha256", digest::<sha2::Sha256>),
    ("sha224", digest::<sha2::Sha224>),
    ("blake2b", digest::<blake2::Blake2b512>),
    ("md5", digest::<md5::Md5>),
    ("sha512", digest::<sha2::Sha512>),
    ("sha384", digest::<sha2::Sha384>),
    ("blake2s", digest::<blake2::Blake2s256>),
    ("sha3_224", digest::<sha3::Sha3_224>),
    ("sha3_256", digest::<sha3::Sha3_256>),
    ("sha3_384", digest::<sha3::Sha3_384>),
    ("sha3_512", digest::<sha3::Sha3_512>),
];

/// Compares bytes with one of their listed hashes.
pub(super) struct Verifier<'a> {
    name: &'static str,
    expected: &'a str,
    algorithm: Box<dyn Algorithm>,
}

impl<'a> Verifier<'a> {
    /// For the fastest of `hashes`, unless there are none.
    pub(super) fn new(hashes: &'a BTreeMap<String, String>) -> Result<Option<Self>> {
        let fastest = ALGORITHMS.iter().find_map(|&(name, start)| {
            Some(Self { name, expected: hashes.get(name)?, algorithm: start() })
        });
        match hashes.keys().next() {
            Some(name) if fastest.is_none() => {
                Err(Error::new(format!("its hash {name} in index.json is unknown")))
            }
            _ => Ok(fastest),
        }
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.algorithm.update(bytes);
    }

    pub(super) fn finish(self) -> Result<()> {
        let (name, found) = (self.name, self.algorithm.hex());
        if found.eq_ignore_ascii_case(self.expected) {
            return Ok(());
        }
        Err(Error::new(format!("its {name} is {found}, but index.json says {}", self.expected))
            .cure("the shard is damaged; fetch it again"))
    }
}
