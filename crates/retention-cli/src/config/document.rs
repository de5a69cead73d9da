//! The configuration as text: reading it, and naming the line of each fault without ever quoting that line.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use retention_core::{Error, Violation};
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use crate::{Result, input, problem::Problem, text::joined};

/// The value that `init` writes wherever it must not guess.
pub(crate) const UNDECIDED: &str = "<decide>";

pub(crate) struct Document {
    pub(crate) path: PathBuf,
    text: String,
}

/// A value, with its dotted key and the offset of its start. Items of a list are numbered from 0.
struct Leaf {
    key: String,
    offset: usize,
    is_undecided: bool,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self> {
        if path.try_exists().is_ok_and(|exists| !exists) {
            let message = format!(
                "there is no {}; name the configuration with --config, write one with `retention init URL`, \
                 or try `retention demo`",
                path.display()
            );
            return Err(Problem::refused("config_missing", message));
        }
        Ok(Self { path: path.to_owned(), text: input::read(path, 1)? })
    }

    /// The folder that the file's paths are relative to.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let table = DeTable::parse(&self.text).map_err(|error| self.malformed(&error))?;
        let undecided: Vec<_> = self.leaves().into_iter().filter(|leaf| leaf.is_undecided).collect();
        if !undecided.is_empty() {
            return Err(self.undecided(undecided));
        }
        T::deserialize(Deserializer::from(table)).map_err(|error| self.mistyped(&error))
    }

    /// A fault in the value of a dotted key, such as `limits.lanes` or `sources.0.store`.
    pub(crate) fn fault(&self, key: &str, message: impl Display) -> Problem {
        self.faults(vec![Violation { field: key.to_owned(), message: message.to_string() }])
    }

    /// A library's verdict on the value of one key.
    pub(crate) fn blame(&self, key: &str, error: Error) -> Problem {
        let Error::Invalid(violations) = error else { return error.into() };
        self.faults(violations.into_iter().map(|fault| Violation { field: key.to_owned(), ..fault }).collect())
    }

    /// The engine's verdict on the configuration, with lines.
    pub(crate) fn locate(&self, error: Error) -> Problem {
        if let Error::Invalid(violations) = error { self.faults(violations) } else { error.into() }
    }

    fn faults(&self, violations: Vec<Violation>) -> Problem {
        let leaves = self.leaves();
        let place = |Violation { field, message }| {
            let mut nearest = std::iter::successors(Some(field.as_str()), |key| Some(key.rsplit_once('.')?.0));
            let offset = nearest.find_map(|key| leaves.iter().find(|leaf| leaf.key == key)).map(|leaf| leaf.offset);
            self.violation(offset, format!("{}: {message}", without_positions(&field)))
        };
        refusal("config_invalid", violations.into_iter().map(place).collect())
    }

    fn malformed(&self, error: &toml::de::Error) -> Problem {
        let line = error.span().and_then(|span| self.text.lines().nth(self.line(span.start) - 1)).unwrap_or_default();
        // A word processor or a web page leaves these, and they look just like the right ones.
        let cause = match line.chars().find(|c| "“”‘’＂＝".contains(*c) || (c.is_whitespace() && !c.is_ascii()))
        {
            Some(c) => format!("{}; retype the character U+{:04X} in plain ASCII", error.message(), u32::from(c)),
            None => error.message().to_owned(),
        };
        self.unparsable(error, format!("is not valid TOML: {cause}"))
    }

    fn mistyped(&self, error: &toml::de::Error) -> Problem {
        // A string in the wrong place may be a URL or a secret.
        let message = match error.message().strip_prefix("invalid type: string ") {
            Some(rest) => format!("found text, expected {}", rest.rsplit_once(", expected ").unwrap_or_default().1),
            None => error.message().to_owned(),
        };
        self.unparsable(error, message)
    }

    fn unparsable(&self, error: &toml::de::Error, message: String) -> Problem {
        let offset = error.span().filter(|span| span.end > 0).map(|span| span.start);
        refusal("config_invalid", vec![self.violation(offset, message)])
    }

    fn undecided(&self, mut leaves: Vec<Leaf>) -> Problem {
        leaves.sort_by_key(|leaf| leaf.offset);
        let mut lines: Vec<_> = leaves.iter().map(|leaf| self.line(leaf.offset)).collect();
        lines.dedup();
        let message = format!(
            "{}, line {}: replace each {UNDECIDED:?} as its comment says, or remove that source; then run `retention check`",
            self.path.display(),
            joined(lines)
        );
        Problem::refused("config_undecided", message)
    }

    fn line(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }

    fn violation(&self, offset: Option<usize>, message: String) -> Violation {
        let line = offset.map(|offset| format!(", line {}", self.line(offset))).unwrap_or_default();
        Violation { field: format!("{}{line}", self.path.display()), message }
    }

    fn leaves(&self) -> Vec<Leaf> {
        fn walk(key: String, value: &Spanned<DeValue<'_>>, leaves: &mut Vec<Leaf>) {
            match value.get_ref() {
                DeValue::Table(table) => table.iter().for_each(|(name, at)| walk(format!("{key}.{name}"), at, leaves)),
                DeValue::Array(list) => list.iter().zip(0..).for_each(|(at, n)| walk(format!("{key}.{n}"), at, leaves)),
                _ => {}
            }
            let is_undecided = value.get_ref().as_str() == Some(UNDECIDED);
            leaves.push(Leaf { key, offset: value.span().start, is_undecided });
        }
        let mut leaves = Vec::new();
        for (name, value) in DeTable::parse(&self.text).iter().flat_map(Spanned::get_ref) {
            walk(name.to_string(), value, &mut leaves);
        }
        leaves
    }
}

fn without_positions(key: &str) -> String {
    key.split('.').filter(|part| part.parse::<usize>().is_err()).collect::<Vec<_>>().join(".")
}

fn refusal(code: &'static str, violations: Vec<Violation>) -> Problem {
    Problem { error_code: code, ..Error::Invalid(violations).into() }
}
