//! Reads what JAX's `Exported.serialize()` writes: a module's bytecode, with its signature.
//!
//! The numbers are those of the fields in JAX's `serialization.fbs`.

use feedline_core::mesh::{Mesh, PartitionSpec, Sharding};
use feedline_core::{Error, Result};

use super::flatbuffer::Table;
use super::signature::{HOW_TO_EXPORT, Signature, Slot, check_devices, on_devices_of};
use crate::dtype::Element;
use crate::form::Form;

const PLATFORMS: usize = 9;
const ORDERED_EFFECTS: usize = 10;
const MODULE: usize = 13;
const KEPT_ARGUMENTS: usize = 15;
const DEVICES: usize = 18;
const UNIQUE_TYPES: usize = 19;
const UNIQUE_MESHES: usize = 20;
const UNIQUE_SHARDINGS: usize = 21;
/// The fields that number the types and the shardings, of the arguments and of the results.
const ARGUMENTS: (usize, usize) = (22, 24);
const RESULTS: (usize, usize) = (23, 25);

/// The most dimensions, axes, and bytes in a name.
const MAX_ITEMS: usize = 128;
const MAX_SLOTS: usize = 1 << 16;
const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

pub(super) struct Exported<'a> {
    root: Table<'a>,
    pub(super) module: &'a [u8],
}

fn damaged() -> Error {
    Error::new("the export is damaged, or from a JAX before April 2026").cure(HOW_TO_EXPORT)
}

impl<'a> Exported<'a> {
    /// Gives none if `bytes` are anything else.
    pub(super) fn new(bytes: &'a [u8]) -> Option<Self> {
        let root = Table::root(bytes)?;
        let module = root.numbers::<1>(MODULE)?.as_flattened();
        module.starts_with(BYTECODE_MAGIC).then_some(Self { root, module })
    }

    pub(super) fn signature(&self, platform: &str, mesh: &Mesh, host: usize) -> Result<Signature> {
        let root = self.root;
        let platforms = root.texts(PLATFORMS, MAX_ITEMS).ok_or_else(damaged)?;
        if platforms != [platform] {
            return Err(Error::new(format!(
                "it is for {}, not {platform}",
                platforms.join(" and ")
            ))
            .cure(format!("export it with platforms=[\"{platform}\"]")));
        }
        if root.len(ORDERED_EFFECTS) > 0 {
            return Err(Error::new("it has ordered effects").cure("leave out prints and callbacks"));
        }
        let kept = root.numbers(KEPT_ARGUMENTS).filter(|kept| kept.len() <= MAX_SLOTS);
        let kept = kept.ok_or_else(damaged)?.iter().map(|&at| u16::from_le_bytes(at).into());
        check_devices(u32::from_le_bytes(root.number(DEVICES)) as usize, mesh)?;
        let slot = |kind, fields| {
            move |(place, number)| self.slot(format!("{kind} {place}"), fields, number, mesh, host)
        };
        let results = 0..root.len(RESULTS.0).min(MAX_SLOTS);
        Ok(Signature {
            arguments: kept.enumerate().map(slot("argument", ARGUMENTS)).collect::<Result<_>>()?,
            results: results.enumerate().map(slot("result", RESULTS)).collect::<Result<_>>()?,
        })
    }

    fn slot(
        &self,
        title: String,
        (types, shardings): (usize, usize),
        number: usize,
        mesh: &Mesh,
        host: usize,
    ) -> Result<Slot> {
        let index =
            |field| Some(u32::from_le_bytes(*self.root.numbers(field)?.get(number)?) as usize);
        let read = || {
            let value = index(types).and_then(|at| self.root.table_at(UNIQUE_TYPES, at));
            let (element, shape) = array_type(value.ok_or_else(damaged)?).ok_or_else(|| {
                Error::new("its type is not supported")
                    .cure("use a fixed shape of booleans, integers or real floats")
            })?;
            let sharding = match index(shardings).ok_or_else(damaged)?.checked_sub(1) {
                Some(at) => self.sharding(at, shape.len(), mesh)?,
                None => Sharding::replicated(mesh),
            };
            Form::new(element, shape, sharding, host)
        };
        let form = read().map_err(|error| error.context(&title))?;
        Ok((title, form))
    }

    fn sharding(&self, number: usize, dimensions: usize, mesh: &Mesh) -> Result<Sharding> {
        let read = || {
            let named = self.root.table_at(UNIQUE_SHARDINGS, number)?;
            let own =
                self.root.table_at(UNIQUE_MESHES, u32::from_le_bytes(named.number(3)) as usize)?;
            let sizes = own.numbers(0)?.iter().map(|&size| u32::from_le_bytes(size) as usize);
            let axes: Vec<_> = own.texts(1, MAX_ITEMS)?.into_iter().zip(sizes).collect();
            let written =
                named.table(1).filter(|spec| spec.len(0) <= dimensions && spec.len(2) == 0)?;
            let add = |spec: PartitionSpec, dimension| {
                Some(spec.split(written.table_at(0, dimension)?.texts(0, MAX_ITEMS)?))
            };
            Some((axes, (0..written.len(0)).try_fold(PartitionSpec::new(), add)?))
        };
        let (axes, spec) = read().ok_or_else(|| {
            Error::new("its sharding is not supported")
                .cure("use a NamedSharding of whole axes, with nothing unreduced")
        })?;
        on_devices_of(mesh, axes, spec)
    }
}

fn array_type(value: Table<'_>) -> Option<(Element, Vec<usize>)> {
    const PLAIN: [&str; 12] =
        ["i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16", "f32", "f64"];
    // A random key is a few words.
    let (name, words) = match value.number(2) {
        [14] => ("bf16", None),
        [18] => ("f8E4M3FN", None),
        [20] => ("f8E5M2", None),
        [27] => ("ui32", Some(2)),
        [28 | 29] => ("ui32", Some(4)),
        [plain] => (*PLAIN.get(usize::from(plain))?, None),
    };
    let lens = value.texts(1, MAX_ITEMS)?.into_iter().map(|len| len.parse().ok());
    let shape: Vec<usize> = lens.chain(words.map(Some)).collect::<Option<_>>()?;
    let element = Element::from_name(name)?;
    element.bytes_of(&shape).map(|_| (element, shape))
}

#[cfg(test)]
mod tests {
    use feedline_core::mesh::Device;
    use feedline_core::{SampleId, SampleRng};

    use super::*;

    const EXPORT: &[u8] = include_bytes!("../../tests/data/collectives.jaxexport");

    fn read(bytes: &[u8], platform: &str, devices: usize) -> Result<Signature> {
        let mesh = Mesh::line("x", (0..devices).map(Device::new))?;
        Exported::new(bytes).ok_or_else(damaged)?.signature(platform, &mesh, 0)
    }

    #[test]
    fn the_kept_arguments_and_the_results_are_read() {
        let Signature { arguments, results } = read(EXPORT, "cpu", 8).unwrap();
        let describe = |(title, form): &Slot| format!("{title}: {form}");
        assert_eq!(
            arguments.iter().chain(&results).map(describe).collect::<Vec<_>>(),
            [
                "argument 0: bf16 [16, 2] as P(data) on (data=8)",
                "argument 1: ui32 [2] as P() on (data=8)",
                "result 0: f32 [16, 2] as P(data) on (data=8)",
                "result 1: f32 [16, 2] as P() on (data=8)",
            ]
        );
        for (platform, devices, words) in [("tpu", 8, "for cpu, not tpu"), ("cpu", 4, "8 devices")]
        {
            assert!(read(EXPORT, platform, devices).unwrap_err().to_string().contains(words));
        }
    }

    #[test]
    fn an_export_with_any_byte_changed_or_cut_short_never_panics() {
        let changed = |at: usize, byte: u8| [&EXPORT[..at], &[byte], &EXPORT[at + 1..]].concat();
        let damaged = (0..EXPORT.len())
            .flat_map(|at| [EXPORT[..at].to_vec(), changed(at, 0), changed(at, 0xff)]);
        assert!(damaged.filter(|bytes| read(bytes, "cpu", 8).is_err()).count() > EXPORT.len() / 2);
    }

    #[test]
    fn false_lengths_and_offsets_never_panic_or_size_an_allocation() {
        let words = EXPORT.len() / 4;
        let mut refused = 0;
        for index in 0..20_000 {
            let mut rng = SampleRng::new(7, SampleId { source: 0, epoch: 0, index }, 0);
            let mut bytes = EXPORT.to_vec();
            for _ in 0..=rng.below(4) {
                // Every magnitude is as likely: small offsets stay in the file, and large ones do not.
                let bits = 1 + rng.below(32);
                let word = rng.below(1 << bits) as u32;
                bytes.as_chunks_mut().0[rng.below(words as u64) as usize] = word.to_le_bytes();
            }
            let allocated = allocation_counter::measure(|| {
                refused += usize::from(read(&bytes, "cpu", 8).is_err());
            });
            assert!(allocated.bytes_max < 1 << 16, "case {index}: {allocated:?}");
        }
        assert!((1000..19_000).contains(&refused), "{refused} were refused");
    }
}
