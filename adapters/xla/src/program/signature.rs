//! Reads the types and shardings of `main` from StableHLO text, because PJRT does not give them.

use std::sync::Arc;

use feedline_core::mesh::{Mesh, PartitionSpec, Sharding};
use feedline_core::{Error, Result};

use crate::dtype::Element;
use crate::form::Form;

pub(super) const HOW_TO_EXPORT: &str = "save jax.export's serialize(), or the text of its mlir_module() or of lower().as_text(), uncompressed";

/// An argument or a result: what errors call it, and its form.
pub(super) type Slot = (String, Arc<Form>);

#[derive(Debug)]
pub(super) struct Signature {
    pub(super) arguments: Vec<Slot>,
    pub(super) results: Vec<Slot>,
}

/// Each bracket and comma that is outside strings, with the depth of the brackets around it.
fn marks(text: &str) -> impl Iterator<Item = (usize, u8, usize)> {
    let (mut depth, mut quoted, mut previous) = (0usize, false, 0);
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        let escaped = quoted && previous == b'\\';
        let arrow = previous == b'-';
        previous = if escaped { 0 } else { byte };
        match byte {
            b'"' if !escaped => quoted = !quoted,
            _ if quoted => {}
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b'>' if arrow => {}
            b')' | b']' | b'}' | b'>' => {
                depth = depth.saturating_sub(1);
                return Some((at, byte, depth));
            }
            b',' => return Some((at, byte, depth)),
            _ => {}
        }
        None
    })
}

/// What is inside the bracket that `text` starts with, and what follows it.
fn group(text: &str, open: char) -> Option<(&str, &str)> {
    let text = Some(text.trim_start()).filter(|text| text.starts_with(open))?;
    let (end, ..) = marks(text).find(|&(_, byte, depth)| byte != b',' && depth == 0)?;
    Some((&text[1..end], text[end + 1..].trim_start()))
}

/// The items of a list with commas.
fn items(list: &str) -> Vec<&str> {
    let commas = marks(list).filter(|&(_, byte, depth)| byte == b',' && depth == 0);
    let mut start = 0;
    let item = |end| list[std::mem::replace(&mut start, end + 1)..end].trim();
    commas
        .map(|mark| mark.0)
        .chain([list.len()])
        .map(item)
        .filter(|item| !item.is_empty())
        .collect()
}

fn unquoted(text: &str) -> Option<&str> {
    text.trim().strip_prefix('"')?.strip_suffix('"').filter(|text| !text.contains('"'))
}

/// The value of `name` in a list of attributes.
fn attribute<'a>(attributes: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = items(attributes).into_iter().filter_map(|item| item.split_once('='));
    pairs.find(|pair| pair.0.trim() == name).map(|pair| pair.1.trim())
}

/// The rest of the text after `keyword`, for each line that starts with it.
fn statements<'a>(text: &'a str, keyword: &'a str) -> impl Iterator<Item = &'a str> {
    let starts_line = |at: usize| {
        let before = text[..at].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with('\n')
    };
    let found = text.match_indices(keyword).filter(move |found| starts_line(found.0));
    found.map(|(at, keyword)| text[at + keyword.len()..].trim_start())
}

impl Signature {
    /// Reads the signature, with its shardings on the devices of `mesh`.
    pub(super) fn read(text: &str, mesh: &Mesh, host: usize) -> Result<Self> {
        let (arguments, results) =
            statements(text, "func.func").find_map(main_lists).ok_or_else(|| {
                Error::new("not StableHLO text with a function @main").cure(HOW_TO_EXPORT)
            })?;
        check_counts(text, mesh)?;
        let slots = |kind: &str, list: &str| -> Result<Vec<Slot>> {
            let read = |(index, item)| slot(item, format!("{kind} {index}"), text, mesh, host);
            items(list).into_iter().enumerate().map(read).collect()
        };
        Ok(Self { arguments: slots("argument", arguments)?, results: slots("result", results)? })
    }
}

/// The lists of arguments and results, if the text after a `func.func` declares `@main`.
fn main_lists(function: &str) -> Option<(&str, &str)> {
    let rest = function.strip_prefix("public").unwrap_or(function).trim_start();
    let (arguments, rest) = group(rest.strip_prefix("@main")?, '(')?;
    let Some(rest) = rest.strip_prefix("->") else { return Some((arguments, "")) };
    let (results, _) = group(rest, '(').or(rest.split_once('{')).unwrap_or((rest, ""));
    Some((arguments, results))
}

fn check_counts(text: &str, mesh: &Mesh) -> Result<()> {
    let header = statements(text, "module").next().and_then(|rest| rest.lines().next());
    let attributes = header.and_then(|line| group(line.rsplit_once("attributes")?.1, '{'));
    let count = |name| -> Option<usize> {
        attribute(attributes?.0, name)?.split(':').next()?.trim().parse().ok()
    };
    if let Some(replicas) = count("mhlo.num_replicas").filter(|&replicas| replicas != 1) {
        return Err(Error::new(format!("the program has {replicas} replicas, not partitions"))
            .cure("export a jit with shardings, or a shard_map"));
    }
    count("mhlo.num_partitions").map_or(Ok(()), |partitions| check_devices(partitions, mesh))
}

pub(super) fn check_devices(partitions: usize, mesh: &Mesh) -> Result<()> {
    let devices = mesh.devices().len();
    if partitions == devices {
        return Ok(());
    }
    Err(Error::new(format!("the program is for {partitions} devices, but the mesh has {devices}"))
        .cure("export it for this mesh, with shardings on its arguments"))
}

/// Reads `%arg0: tensor<16x8xf32> {attributes} loc("x")`, of which only the type must be there.
fn slot(item: &str, place: String, text: &str, mesh: &Mesh, host: usize) -> Result<Slot> {
    let named = item.split_once(':').filter(|_| item.starts_with('%'));
    let declared = named.map_or(item, |parts| parts.1).trim_start();
    let tensor = declared.strip_prefix("tensor").and_then(|rest| group(rest, '<'));
    let unsupported = || {
        let declared = declared.split_whitespace().next().unwrap_or_default();
        Error::new(format!("the type {declared:.80} is not supported"))
            .context(&place)
            .cure("use a fixed shape of booleans, integers or real floats")
    };
    let (tensor, rest) = tensor.ok_or_else(unsupported)?;
    let mut lens = tensor.split('x');
    let element = lens.next_back().and_then(Element::from_name).ok_or_else(unsupported)?;
    let shape =
        lens.map(|len| len.parse().map_err(|_| unsupported())).collect::<Result<Vec<_>>>()?;
    element.bytes_of(&shape).ok_or_else(unsupported)?;

    let (attributes, rest) = group(rest, '{').unwrap_or(("", rest));
    let location = rest.strip_prefix("loc").and_then(|rest| unquoted(group(rest, '(')?.0));
    let title = location.map_or_else(|| place.clone(), |name| format!("{place} ({name})"));
    let gspmd = attribute(attributes, "mhlo.sharding").filter(|&one| one != "\"{replicated}\"");
    let sharding = match (attribute(attributes, "sdy.sharding"), gspmd) {
        (Some(written), _) => sharding(written, text, mesh),
        (None, None) => Ok(Sharding::replicated(mesh)),
        (None, Some(_)) => Err(Error::new("its sharding is in GSPMD's notation, not Shardy's")
            .cure("export it with jax_use_shardy_partitioner on")),
    };
    let sharding = sharding.map_err(|error| error.context(place))?;
    let form = Form::new(element, shape, sharding, host).map_err(|error| error.context(&title))?;
    Ok((title, form))
}

/// Reads `#sdy.sharding<@mesh, [{"data"}, {}]>`.
fn sharding(written: &str, text: &str, mesh: &Mesh) -> Result<Sharding> {
    let read = || {
        let parts = items(group(written.strip_prefix("#sdy.sharding")?, '<')?.0);
        let [name, dimensions, others @ ..] = &parts[..] else { return None };
        let dimension = |spec: PartitionSpec, dimension: &str| {
            // XLA is not allowed to split an open dimension of main any further.
            let axes = items(group(dimension, '{')?.0).into_iter().filter(|&axis| axis != "?");
            Some(spec.split(axes.map(unquoted).collect::<Option<Vec<_>>>()?))
        };
        let spec = items(group(dimensions, '[')?.0)
            .into_iter()
            .try_fold(PartitionSpec::new(), dimension)?;
        others
            .iter()
            .all(|other| other.starts_with("replicated"))
            .then_some((mesh_axes(text, name)?, spec))
    };
    let (axes, spec) = read().ok_or_else(|| {
        Error::new(format!("the sharding {written:.200} is not supported"))
            .cure("use a NamedSharding of whole axes, with nothing unreduced")
    })?;
    on_devices_of(mesh, axes, spec)
}

/// `spec` on a mesh with the program's own `axes`, which the devices of `mesh` fill.
pub(super) fn on_devices_of(
    mesh: &Mesh,
    axes: Vec<(&str, usize)>,
    spec: PartitionSpec,
) -> Result<Sharding> {
    if axes.is_empty() {
        return Ok(Sharding::replicated(mesh));
    }
    Sharding::new(&Mesh::new(axes, mesh.devices().iter().copied())?, spec)
}

/// Reads `sdy.mesh @name = <["data"=4, "model"=2]>`.
fn mesh_axes<'a>(text: &'a str, name: &str) -> Option<Vec<(&'a str, usize)>> {
    let declared = statements(text, "sdy.mesh")
        .find_map(|rest| rest.strip_prefix(name)?.trim_start().strip_prefix('='))?;
    // Anything after the axes is a custom device order, which is not supported.
    let (axes, "") = group(group(declared, '<')?.0, '[')? else { return None };
    let axis = |axis: &'a str| {
        let (name, len) = axis.rsplit_once('=')?;
        Some((unquoted(name)?, len.trim().parse().ok()?))
    };
    items(axes).into_iter().map(axis).collect()
}

#[cfg(test)]
mod tests {
    use feedline_core::mesh::Device;

    use super::*;

    const TEXT: &str = r#"// func.func @main(%old: tensor<f64>)
module @m attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh_0 = <["all"=4]>
  sdy.mesh @mesh = <["a"=2, "b,é"=2]> {other = "x"}
  func.func private @main_helper(%arg0: tensor<f16>) { return }
  func.func public @main(
      %arg0: tensor<4x2xbf16> {note = "\"}, -> (\\", sdy.sharding = #sdy.sharding<@mesh, [{"b,é", "a", ?}p1, {}]>} loc("p['w']"),
      %arg1: tensor<i1> {mhlo.sharding = "{replicated}"}
  ) -> tensor<0x3xui8> {
"#;

    fn read(text: &str) -> Result<Signature> {
        Signature::read(text, &Mesh::line("x", (0..4).map(Device::new))?, 0)
    }

    #[test]
    fn types_names_and_shardings_are_read_past_strings_and_comments() {
        let Signature { arguments, results } = read(TEXT).unwrap();
        let describe = |(title, form): &Slot| {
            format!("{title}: {} {:?} {}", form.element.name, form.shape, form.sharding)
        };
        assert_eq!(
            arguments.iter().chain(&results).map(describe).collect::<Vec<_>>(),
            [
                "argument 0 (p['w']): bf16 [4, 2] P((b,é, a), None) on (a=2, b,é=2)",
                "argument 1: i1 [] P() on (x=4)",
                "result 0: ui8 [0, 3] P() on (x=4)",
            ]
        );
    }

    #[test]
    fn what_cannot_be_checked_is_refused_with_its_cause() {
        for (old, new, words) in [
            ("4x2xbf16", "?x2xbf16", "argument 0: the type tensor<?x2xbf16>"),
            ("4x2xbf16", "9999999999x9999999999xf32", "is not supported"),
            ("tensor<i1>", "tensor<complex<f32>>", "argument 1: the type"),
            ("tensor<i1>", "!stablehlo.token", "!stablehlo.token"),
            ("{replicated}", "{devices=[4]<=[4]}", "GSPMD"),
            ("\"a\", ?", "\"a\":(1)2", "the sharding"),
            ("{}]>", "{}], unreduced={\"a\"}>", "the sharding"),
            ("=2]>", "=2], device_ids=[3, 2, 1, 0]>", "the sharding"),
            ("partitions = 4", "partitions = 8", "for 8 devices, but the mesh has 4"),
            ("replicas = 1", "replicas = 4", "4 replicas"),
            ("public @main", "public @other", "@main"),
        ] {
            let error = read(&TEXT.replace(old, new)).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn text_with_any_one_character_lost_or_cut_short_never_panics() {
        let damaged = TEXT.char_indices().flat_map(|(at, lost)| {
            [TEXT[..at].to_owned(), [&TEXT[..at], &TEXT[at + lost.len_utf8()..]].concat()]
        });
        assert!(damaged.filter(|text| read(text).is_err()).count() > TEXT.len() / 2);
    }
}
