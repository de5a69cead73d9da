//! Where the evidence is: sources, and the tables that they add up to.

mod filter;
mod shard;
mod table;
mod tenant;
mod time;

pub use filter::{Condition, Filter, Operand, Test};
use serde::{Deserialize, Serialize};
pub use shard::{Period, Shard};
pub use table::{STATE_TABLES, Table};
pub use tenant::{ByteOrder, TenantMapping};
pub use time::{TimeMapping, Unit};

use crate::Scope;

/// Maps rows of a table or collection to a scope. Its serialised form is a `[[sources]]` entry of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name under which the store was given to the engine.
    pub store: String,
    /// The kind of evidence that the rows are.
    pub scope: Scope,
    /// The SQL schema, where it is not the connection's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// The exact name, or with `shard` a template holding `{year}`, `{month}` and `{day}`.
    pub table: String,
    /// Where the tenant is.
    pub tenant: TenantMapping,
    /// Where the time is.
    pub time: TimeMapping,
    /// Which rows belong to the scope; all, if there is no condition.
    #[serde(rename = "where", default, skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
    /// The period that each date shard covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Whether a wholly expired shard or partition may be dropped. Every source of the table must allow it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drop_shards: bool,
    /// Referring tables whose rows go with the row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<String>,
}

impl Source {
    /// All rows of one table. Set the other fields with struct update syntax.
    pub fn new(store: &str, scope: Scope, table: &str, tenant: TenantMapping, time: TimeMapping) -> Self {
        Self {
            store: store.to_owned(),
            scope,
            schema: None,
            table: table.to_owned(),
            tenant,
            time,
            filter: Filter::default(),
            shard: None,
            drop_shards: false,
            children: Vec::new(),
        }
    }

    /// Keeps only the rows whose `column` passes `test`.
    pub fn only(mut self, column: &str, test: Test) -> Self {
        self.filter.0.entry(column.to_owned()).or_default().0.push(test);
        self
    }
}

/// Lets an enum of lower-case words be read in any letter case, with an error that lists them.
macro_rules! words {
    ($name:ident: $($word:literal => $variant:ident),+) => {
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                $(if $crate::scope::fold_name(&word) == $crate::scope::fold_name($word) {
                    return Ok(Self::$variant);
                })+
                Err(format!("{word:?} is not one of {}", [$($word),+].join(", ")))
            }
        }

        impl From<$name> for &'static str {
            fn from(value: $name) -> Self {
                match value {
                    $($name::$variant => $word),+
                }
            }
        }
    };
}
use words;
