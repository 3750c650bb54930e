//! The text of `pp`: calls joined by `|`, with Python's literals as arguments.

use std::fmt;

use feedline_core::{Error, Result};

const MAX_BYTES: usize = 1 << 16;
const MAX_NESTING: usize = 32;

/// An argument of an op.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Literal {
    /// `None`.
    None,
    /// `True` or `False`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(String),
    /// A list or a tuple.
    List(Vec<Self>),
}

/// One op as it is written, such as `resize(224, method="area")`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// The op's name.
    pub name: String,
    /// The arguments with no name, in their order.
    pub arguments: Vec<Literal>,
    /// The named ones.
    pub keywords: Vec<(String, Literal)>,
}

impl Call {
    /// The calls of `pp`. As in big_vision, an empty place between two bars is no call.
    /// `pp` may have up to 64 KiB.
    pub fn parse_all(pp: &str) -> Result<Vec<Self>> {
        if pp.len() > MAX_BYTES {
            return Err(Error::new(format!(
                "it has {} bytes, and the limit is {MAX_BYTES}",
                pp.len()
            )));
        }
        let (mut text, mut calls) = (Text(pp), Vec::new());
        loop {
            if !text.0.trim_start().is_empty() && !text.0.trim_start().starts_with('|') {
                calls.push(text.call()?);
            }
            if !text.take('|') {
                return if text.0.is_empty() { Ok(calls) } else { Err(text.expected("`|`")) };
            }
        }
    }

    /// The arguments, which must all be strings with no name.
    pub fn texts(&self) -> Result<Vec<String>> {
        if let Some((name, _)) = self.keywords.first() {
            return Err(Error::new(format!("it has no argument {name}")));
        }
        let text = |(at, argument): (u64, &Literal)| match argument {
            Literal::Text(text) => Ok(text.clone()),
            _ => Err(Error::new(format!("its argument {at} is not a string in quotes"))),
        };
        (1..).zip(&self.arguments).map(text).collect()
    }
}

/// As Python writes it. The text parses to an equal value.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) => {
                let text = text.replace('\\', r"\\").replace('"', r#"\""#);
                write!(f, "\"{}\"", text.replace('\n', r"\n").replace('\t', r"\t"))
            }
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}

/// The text parses to an equal call.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.keywords.iter().map(|(name, value)| format!("{name}={value}"));
        let all: Vec<_> = self.arguments.iter().map(Literal::to_string).chain(named).collect();
        match all.is_empty() {
            true => f.write_str(&self.name),
            false => write!(f, "{}({})", self.name, all.join(", ")),
        }
    }
}

/// What is left to parse.
#[derive(Clone, Copy)]
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn expected(self, what: &str) -> Error {
        match self.0.trim() {
            "" => Error::new(format!("expected {what} at the end")),
            rest => Error::new(format!("expected {what} at `{rest:.30}`")),
        }
    }

    fn take(&mut self, sign: char) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    /// A name or a number.
    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|it: char| !it.is_alphanumeric() && !"_.+-".contains(it));
        let word;
        (word, self.0) = text.split_at(end.unwrap_or(text.len()));
        word
    }

    fn call(&mut self) -> Result<Call> {
        let mut call = Call { name: self.word().into(), ..Call::default() };
        if call.name.is_empty() {
            return Err(self.expected("an op's name"));
        }
        if self.take('(') {
            self.items(')', |text| {
                let mut after = *text;
                let name = after.word();
                if after.take('=') {
                    *text = after;
                    call.keywords.push((name.into(), text.literal(0)?));
                } else if !call.keywords.is_empty() {
                    return Err(text.expected("an argument with a name"));
                } else {
                    call.arguments.push(text.literal(0)?);
                }
                Ok(())
            })?;
        }
        Ok(call)
    }

    /// Parses items up to `close`, and says whether there was a comma.
    fn items(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        let mut has_comma = false;
        while !self.take(close) {
            item(self)?;
            if !self.take(',') {
                return self
                    .take(close)
                    .then_some(has_comma)
                    .ok_or_else(|| self.expected(&format!("`{close}`")));
            }
            has_comma = true;
        }
        Ok(has_comma)
    }

    fn literal(&mut self, depth: usize) -> Result<Literal> {
        if let Some((_, close)) =
            [('(', ')'), ('[', ']')].into_iter().find(|pair| self.take(pair.0))
        {
            if depth == MAX_NESTING {
                return Err(Error::new(format!("lists are nested over {MAX_NESTING} deep")));
            }
            let mut items = Vec::new();
            let has_comma =
                self.items(close, |text| text.literal(depth + 1).map(|it| items.push(it)))?;
            let is_bracketed = close == ')' && items.len() == 1 && !has_comma;
            return Ok(if is_bracketed { items.remove(0) } else { Literal::List(items) });
        }
        if let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.take(quote)) {
            return self.string(quote).map(Literal::Text);
        }
        let before = *self;
        Ok(match self.word().replace('_', "").as_str() {
            "None" => Literal::None,
            "True" => Literal::Bool(true),
            "False" => Literal::Bool(false),
            word => match (word.parse(), word.parse::<f64>()) {
                (Ok(whole), _) => Literal::Int(whole),
                (_, Ok(number)) if number.is_finite() => Literal::Float(number),
                _ => return Err(before.expected("a Python literal")),
            },
        })
    }

    fn string(&mut self, quote: char) -> Result<String> {
        let (mut string, mut letters) = (String::new(), self.0.chars());
        loop {
            string.push(match letters.next() {
                Some('\\') => match letters.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(sign @ ('\\' | '"' | '\'')) => sign,
                    _ => return Err(self.expected(r"only \n, \t, \\ or a quote after a backslash")),
                },
                Some(letter) if letter == quote => break,
                Some(letter) => letter,
                None => return Err(self.expected("a string that ends")),
            });
        }
        self.0 = letters.as_str();
        Ok(string)
    }
}

#[cfg(test)]
mod tests {
    use super::Literal::{Bool, Float, Int, List};
    use super::*;

    fn argument(text: &str) -> Literal {
        Call::parse_all(&format!("f({text})")).unwrap().remove(0).arguments.remove(0)
    }

    fn refusal(pp: &str) -> String {
        Call::parse_all(pp).expect_err(pp).to_string()
    }

    #[test]
    fn calls_have_a_name_and_arguments_and_empty_places_are_skipped() {
        let calls = Call::parse_all("| decode || resize ( 224 , antialias = True , ) |f()|");
        let bare = |name: &str| Call { name: name.into(), ..Call::default() };
        let keywords = vec![("antialias".into(), Bool(true))];
        let resize = Call { arguments: vec![Int(224)], keywords, ..bare("resize") };
        assert_eq!(calls.unwrap(), [bare("decode"), resize, bare("f")]);
        assert_eq!(Call::parse_all(" ").unwrap(), []);
    }

    #[test]
    fn values_are_read_as_python_reads_them() {
        for (text, value) in [
            ("None", Literal::None),
            ("False", Bool(false)),
            ("-3", Int(-3)),
            ("1_000", Int(1000)),
            ("1.", Float(1.0)),
            ("-.5e-1", Float(-0.05)),
            ("(1)", Int(1)),
            ("(1,)", List(vec![Int(1)])),
            ("[1]", List(vec![Int(1)])),
            ("()", List(vec![])),
            ("[1, (2.5, [])]", List(vec![Int(1), List(vec![Float(2.5), List(vec![])])])),
        ] {
            assert_eq!(argument(text), value, "{text}");
        }
    }

    #[test]
    fn strings_take_either_quote_and_may_hold_any_sign() {
        for (text, value) in [
            ("''", ""),
            (r#"" a|b, (c)=é ""#, " a|b, (c)=é "),
            (r#"'say "x"'"#, r#"say "x""#),
            (r#""\n\t\\\"\'""#, "\n\t\\\"'"),
        ] {
            assert_eq!(argument(text), Literal::Text(value.into()), "{text}");
        }
    }

    #[test]
    fn a_call_is_written_as_it_is_read() {
        let text = r#"f(None, True, -3, 1.0, 1e-30, [[], [2]], k="a\\b\"c'\n\t|é")"#;
        assert_eq!(Call::parse_all(text).unwrap()[0].to_string(), text);
    }

    #[test]
    fn an_error_says_what_was_expected_and_where() {
        for (pp, error) in [
            ("a b", "expected `|` at `b`"),
            ("(1)", "expected an op's name at `(1)`"),
            ("f(1", "expected `)` at the end"),
            ("f([1)", "expected `]` at `)`"),
            ("f(,)", "expected a Python literal at `,)`"),
            ("f(k=)", "expected a Python literal at `)`"),
            ("f(k=1, 2)", "expected an argument with a name at `2)`"),
            ("f(true)", "expected a Python literal at `true)`"),
            ("f(nan)", "expected a Python literal at `nan)`"),
            ("f(1e999)", "expected a Python literal at `1e999)`"),
            ("f('a)", "expected a string that ends at `a)`"),
            (r"f('\x')", r"expected only \n, \t, \\ or a quote after a backslash at `\x')`"),
        ] {
            assert_eq!(refusal(pp), error);
        }
        let long = format!("a {}", "é".repeat(99));
        assert_eq!(refusal(&long), format!("expected `|` at `{}`", "é".repeat(30)));
    }

    #[test]
    fn nesting_past_the_limit_is_refused() {
        for (open, close) in [("[", "]"), ("(", ")")] {
            let nested = |depth| format!("f({}{})", open.repeat(depth), close.repeat(depth));
            assert!(Call::parse_all(&nested(MAX_NESTING)).is_ok());
            for depth in [MAX_NESTING + 1, 30_000] {
                assert_eq!(refusal(&nested(depth)), "lists are nested over 32 deep");
            }
        }
    }

    #[test]
    fn texts_are_strings_with_no_name() {
        let texts = |pp| Call::parse_all(pp).unwrap()[0].texts().map_err(|it| it.to_string());
        assert_eq!(texts("f('a', 'b')").unwrap(), ["a", "b"]);
        assert_eq!(texts("f('a', 1)").unwrap_err(), "its argument 2 is not a string in quotes");
        assert_eq!(texts("f(k='a')").unwrap_err(), "it has no argument k");
    }
}
