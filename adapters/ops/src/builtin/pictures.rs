//! The ops on images.

use std::any::Any;

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::{Array, DType, Example};

use crate::args::{Args, FromLiteral, expected, one_of};
use crate::call::{Call, Literal};
use crate::keys::Keys;
use crate::op::{Access, Op};
use crate::pp::Step;
use crate::vision::{self, Channels, Filter, InceptionCrop, Method, RandAugment};

/// A height or a width.
struct Side(usize);

impl FromLiteral for Side {
    fn from_literal(literal: &Literal) -> Result<Self> {
        match *literal {
            Literal::Int(side @ 1..=16_384) => Ok(Self(side as usize)),
            _ => expected("a whole number from 1 to 16384", literal),
        }
    }
}

fn sides(sides: [Side; 2]) -> [usize; 2] {
    sides.map(|side| side.0)
}

impl FromLiteral for Method {
    fn from_literal(literal: &Literal) -> Result<Self> {
        let methods = [
            ("area", Self::Area),
            ("bicubic", Self::Bicubic),
            ("bilinear", Self::Bilinear),
            ("gaussian", Self::Gaussian),
            ("lanczos3", Self::Lanczos3),
            ("lanczos5", Self::Lanczos5),
            ("mitchellcubic", Self::MitchellCubic),
            ("nearest", Self::Nearest),
        ];
        one_of(literal, &methods)
    }
}

impl FromLiteral for Channels {
    fn from_literal(literal: &Literal) -> Result<Self> {
        match literal {
            Literal::None | Literal::Int(0) => Ok(Self::Stored),
            Literal::Int(1) => Ok(Self::Grey),
            Literal::Int(3) => Ok(Self::Rgb),
            Literal::Int(4) => Ok(Self::Rgba),
            _ => expected("0, 1, 3 or 4", literal),
        }
    }
}

fn filter(args: &Args<'_>, method: Method, antialias: bool) -> Result<Filter> {
    Ok(Filter { method: args.or("method", method)?, antialias: args.or("antialias", antialias)? })
}

/// The bytes of an image's file.
fn file(array: &Array) -> Result<&[u8]> {
    match (array.dtype(), array.shape()) {
        (DType::U8, [_]) => Ok(array.bytes()),
        (dtype, shape) => Err(Error::new(format!("it is {dtype} {shape:?}, not a file's bytes"))),
    }
}

#[derive(PartialEq)]
enum Decoding {
    Fast(Channels),
    Precise(Channels),
    Indices,
}

pub(crate) struct Decode {
    keys: Keys,
    decoding: Decoding,
}

pub(crate) fn decode(call: &Call) -> Result<Decode> {
    let (keys, args) = Keys::bind(call, "image", &["channels", "precise", "indices"])?;
    let (precise, indices) = (args.or("precise", false)?, args.or("indices", false)?);
    let decoding =
        match args.or("channels", if indices { Channels::Grey } else { Channels::Rgb })? {
            Channels::Grey | Channels::Stored if indices => Decoding::Indices,
            _ if indices => return Err(Error::new("channels: indices have one channel")),
            channels if precise => Decoding::Precise(channels),
            channels => Decoding::Fast(channels),
        };
    Ok(Decode { keys, decoding })
}

impl Op for Decode {
    fn apply(&self, example: &mut Example, _: &mut SampleRng) -> Result<()> {
        self.keys.apply_array(example, |array| match self.decoding {
            Decoding::Fast(channels) => vision::decode(file(&array)?, channels),
            Decoding::Precise(channels) => vision::decode_precise(file(&array)?, channels),
            Decoding::Indices => vision::decode_indices(file(&array)?),
        })
    }

    fn access(&self) -> Access {
        self.keys.access()
    }
}

pub(crate) fn resize(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["size", "method", "antialias"])?;
    let (size, filter) = (sides(args.required("size")?), filter(&args, Method::Bilinear, false)?);
    Ok(keys.map_array(move |image, _| vision::resize(&image, size, filter)))
}

pub(crate) fn resize_small(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["smaller_size", "method", "antialias"])?;
    let (Side(side), filter) =
        (args.required("smaller_size")?, filter(&args, Method::Area, false)?);
    Ok(keys.map_array(move |image, _| vision::resize_small(&image, side, filter)))
}

pub(crate) fn resize_long(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["longer_size", "method", "antialias"])?;
    let (Side(side), filter) = (args.required("longer_size")?, filter(&args, Method::Area, true)?);
    Ok(keys.map_array(move |image, _| vision::resize_long(&image, side, filter)))
}

pub(crate) fn central_crop(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["crop_size"])?;
    let size = args.optional("crop_size")?.map(sides);
    Ok(keys.map_array(move |image, _| vision::central_crop(&image, size)))
}

pub(crate) fn random_crop(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["crop_size"])?;
    let size = sides(args.required("crop_size")?);
    Ok(keys.map_array(move |image, rng| vision::random_crop(&image, size, rng)))
}

pub(crate) struct Inception {
    keys: Keys,
    crop: InceptionCrop,
    /// Whether the input is a file.
    decodes: bool,
}

pub(crate) fn inception_crop(call: &Call) -> Result<Inception> {
    inception(call, &["size", "area_min", "area_max", "method", "antialias"], false)
}

pub(crate) fn decode_jpeg_and_inception_crop(call: &Call) -> Result<Inception> {
    let parameters =
        ["size", "area_min", "area_max", "ratio_min", "ratio_max", "method", "antialias"];
    inception(call, &parameters, true)
}

fn inception(call: &Call, parameters: &[&str], decodes: bool) -> Result<Inception> {
    let (keys, args) = Keys::bind(call, "image", parameters)?;
    let default = InceptionCrop::default();
    let crop = InceptionCrop {
        size: args.optional("size")?.map(sides),
        area_min: args.or("area_min", default.area_min)?,
        area_max: args.or("area_max", default.area_max)?,
        ratio_min: args.or("ratio_min", default.ratio_min)?,
        ratio_max: args.or("ratio_max", default.ratio_max)?,
        filter: filter(&args, Method::Bilinear, false)?,
    };
    crop.check()?;
    Ok(Inception { keys, crop, decodes })
}

impl Op for Inception {
    fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()> {
        self.keys.apply_array(example, |array| match self.decodes {
            true => self.crop.decode(file(&array)?, rng),
            false => self.crop.apply(&array, rng),
        })
    }

    fn access(&self) -> Access {
        self.keys.access()
    }
}

/// If `steps` end in `decode|inception_crop`, makes them one step that decodes only the crop.
/// The pixels are the same.
pub(crate) fn fuse_last(steps: &mut Vec<Step>) {
    let [.., first, second] = &mut steps[..] else { return };
    let (decode, crop): (&dyn Any, &mut dyn Any) = (&*first.op, &mut *second.op);
    if let (Some(decode), Some(crop)) =
        (decode.downcast_ref::<Decode>(), crop.downcast_mut::<Inception>())
        && decode.decoding == Decoding::Fast(Channels::Rgb)
        && !crop.decodes
        && [&crop.keys.input, &crop.keys.output] == [&decode.keys.output; 2]
    {
        (crop.keys, crop.decodes) = (decode.keys.clone(), true);
        second.name = format!("{}|{}", first.name, second.name);
        steps.remove(steps.len() - 2);
    }
}

pub(crate) fn flip_lr(call: &Call) -> Result<impl Op + use<>> {
    Ok(Keys::bind(call, "image", &[])?.0.map_array(vision::random_flip_lr))
}

pub(crate) fn grayscale_to_rgb(call: &Call) -> Result<impl Op + use<>> {
    Ok(Keys::bind(call, "image", &[])?.0.map_array(|image, _| vision::grayscale_to_rgb(image)))
}

pub(crate) fn randaug(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["num_layers", "magnitude"])?;
    let augment = RandAugment {
        num_layers: args.within("num_layers", Some(2), 0..=100)?,
        magnitude: args.within("magnitude", Some(10.0), 0.0..=100.0)?,
    };
    Ok(keys.map_array(move |image, rng| augment.apply(image, rng)))
}
