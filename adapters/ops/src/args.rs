//! An op's arguments by name, as Python binds them.

use std::fmt::Display;
use std::ops::RangeInclusive;

use feedline_core::{Error, Result};

use crate::call::{Call, Literal};
use crate::spelling::suggest;

/// The arguments of a call, matched with the op's parameters.
///
/// ```
/// use feedline_ops::{Args, Call};
///
/// let call = &Call::parse_all("blur(3, sigma=0.5)")?[0];
/// let args = Args::new(call, &["radius", "sigma", "wrap"])?;
/// assert_eq!(args.within("radius", None, 1..=9usize)?, 3);
/// assert_eq!(args.required::<f32>("sigma")?, 0.5);
/// assert!(!args.or("wrap", false)?);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Args<'a>(Vec<(&'a str, &'a Literal)>);

impl<'a> Args<'a> {
    /// Matches the arguments with `parameters`, by place or by name. An unknown, repeated or surplus
    /// argument is an error.
    pub fn new(call: &'a Call, parameters: &[&'a str]) -> Result<Self> {
        Self::with_named(call, parameters, &[])
    }

    /// As [`Args::new`], with more parameters that can be given only by name.
    pub fn with_named(call: &'a Call, parameters: &[&'a str], named: &[&str]) -> Result<Self> {
        if call.arguments.len() > parameters.len() {
            return Err(Error::new(match parameters {
                [] => "it takes no argument without a name".into(),
                _ => format!("it has too many arguments, and takes only {}", parameters.join(", ")),
            }));
        }
        let mut given: Vec<_> = parameters.iter().copied().zip(&call.arguments).collect();
        let known = [parameters, named].concat();
        for (name, value) in &call.keywords {
            if !known.contains(&name.as_str()) {
                return Err(Error::new(format!("it has no argument {name}")).cure(suggest(
                    name,
                    "arguments",
                    &known,
                )));
            }
            if given.iter().any(|other| other.0 == name) {
                return Err(Error::new(format!("its argument {name} is given twice")));
            }
            given.push((name, value));
        }
        Ok(Self(given))
    }

    fn get<T: FromLiteral>(&self, name: &str) -> Result<Option<T>> {
        let literal = self.0.iter().find(|given| given.0 == name).map(|given| given.1);
        literal.map(T::from_literal).transpose().map_err(|error| error.context(name))
    }

    /// An argument with no default.
    pub fn required<T: FromLiteral>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Error::new(format!("its argument {name} is missing")))
    }

    /// An argument, or `default` if it is left out.
    pub fn or<T: FromLiteral>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// An argument that may be left out, or be `None`.
    pub fn optional<T: FromLiteral>(&self, name: &str) -> Result<Option<T>> {
        self.or(name, None)
    }

    /// A number in `range`. Without a default, it is required.
    pub fn within<T>(&self, name: &str, default: Option<T>, range: RangeInclusive<T>) -> Result<T>
    where
        T: FromLiteral + PartialOrd + Display,
    {
        let value = default.map_or_else(|| self.required(name), |it| self.or(name, it))?;
        if !range.contains(&value) {
            let (least, most) = range.into_inner();
            return Err(Error::new(format!("{name}: {value} is not from {least} to {most}")));
        }
        Ok(value)
    }
}

/// A type that an op's argument can have.
pub trait FromLiteral: Sized {
    /// The value of `literal`, or an error that says what was expected.
    fn from_literal(literal: &Literal) -> Result<Self>;
}

pub(crate) fn expected<T>(what: &str, literal: &Literal) -> Result<T> {
    let found = match literal {
        Literal::Text(text) => format!("\"{text:.30}\""),
        Literal::List(items) => format!("a list of {}", items.len()),
        other => other.to_string(),
    };
    Err(Error::new(format!("expected {what}, not {found}")))
}

/// The value of the option that a string names.
pub(crate) fn one_of<T: Copy>(literal: &Literal, options: &[(&str, T)]) -> Result<T> {
    let name = String::from_literal(literal)?;
    options.iter().find(|option| option.0 == name).map(|option| option.1).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|option| option.0).collect();
        Error::new(format!("\"{name}\" is not a choice")).cure(suggest(&name, "choices", &names))
    })
}

macro_rules! from_literal {
    ($($type:ty, $what:literal, $($pattern:pat $(if $guard:expr)? => $value:expr),+;)*) => {$(
        impl FromLiteral for $type {
            fn from_literal(literal: &Literal) -> Result<Self> {
                match *literal {
                    $($pattern $(if $guard)? => Ok($value),)+
                    _ => expected($what, literal),
                }
            }
        }
    )*};
}

from_literal! {
    bool, "True or False", Literal::Bool(flag) => flag;
    i64, "a whole number", Literal::Int(number) => number;
    usize, "a whole number from 0",
        Literal::Int(number) if usize::try_from(number).is_ok() => number as usize;
    f64, "a number", Literal::Int(number) => number as f64, Literal::Float(number) => number;
    f32, "a number that fits 32 bits",
        Literal::Int(number) => number as f32,
        Literal::Float(number) if (number as f32).is_finite() => number as f32;
    String, "a string in quotes", Literal::Text(ref text) => text.clone();
}

impl FromLiteral for Literal {
    fn from_literal(literal: &Literal) -> Result<Self> {
        Ok(literal.clone())
    }
}

impl<T: FromLiteral> FromLiteral for Option<T> {
    fn from_literal(literal: &Literal) -> Result<Self> {
        (*literal != Literal::None).then(|| T::from_literal(literal)).transpose()
    }
}

/// A list or a tuple. A lone value is a list of one.
impl<T: FromLiteral> FromLiteral for Vec<T> {
    fn from_literal(literal: &Literal) -> Result<Self> {
        match literal {
            Literal::List(items) => items.iter().map(T::from_literal).collect(),
            _ => Ok(vec![T::from_literal(literal)?]),
        }
    }
}

/// A pair, such as a height and a width. A lone value stands for both.
impl<T: FromLiteral> FromLiteral for [T; 2] {
    fn from_literal(literal: &Literal) -> Result<Self> {
        let [first, second] = match literal {
            Literal::List(items) if items.len() == 2 => [&items[0], &items[1]],
            Literal::List(_) => return expected("one value or a pair", literal),
            _ => [literal; 2],
        };
        Ok([T::from_literal(first)?, T::from_literal(second)?])
    }
}
