//! Reads the named fields that people write, and lists every fault at once.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;

use crate::{Error, Result, Violation, scope::fold_name};

const MAX_BYTES: usize = 64 * 1024;

/// An object's fields in order, so that a repeated name is seen and not silently overwritten.
///
/// Names match whatever their letter case and word separators.
#[derive(Debug, Default)]
pub struct Document {
    fields: Vec<(String, Json)>,
    faults: Vec<Violation>,
}

impl Document {
    /// Reads a JSON object.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the text is not a JSON object of at most 64 KiB.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Error::invalid("document", "is over the limit of 64 KiB"));
        }
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::invalid("document", format!("is not a JSON object: {error}")))
    }

    /// Adds a field that was written elsewhere, as in a URL.
    pub fn push(&mut self, name: impl Into<String>, text: String) {
        self.fields.push((name.into(), text.into()));
    }

    /// Removes a field and returns its value. One that is given twice is a fault.
    pub fn take(&mut self, name: &str) -> Option<Json> {
        // Only a document that spells a name in another way pays for folding.
        let same = |written: &str| {
            written.eq_ignore_ascii_case(name)
                || (written.contains(['_', '-', ' ']) && fold_name(written) == fold_name(name))
        };
        let mut values: Vec<_> = self.fields.extract_if(.., |(written, _)| same(written)).collect();
        if values.len() > 1 {
            self.fault(name, "is given twice; keep one");
        }
        values.pop().map(|(_, value)| value)
    }

    /// Notes what is wrong with a field.
    pub fn fault(&mut self, name: &str, message: impl Into<String>) {
        self.faults.push(Violation::new(name, message));
    }

    /// Every fault. A field that nobody took is one: a misspelt `scopes` would otherwise mean all of them.
    pub fn finish(mut self) -> Vec<Violation> {
        let unknown = |(name, _)| Violation::new(name, "is not a known field; correct its spelling or remove it");
        self.faults.extend(self.fields.into_iter().map(unknown));
        self.faults
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub(crate) fn ignore(&mut self, folded_names: &[&str]) {
        self.fields.retain(|(name, _)| !folded_names.contains(&fold_name(name).as_str()));
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Document;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Document, A::Error> {
                let fields = std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>()?;
                Ok(Document { fields, faults: Vec::new() })
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}
