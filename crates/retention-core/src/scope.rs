use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Error;

/// A kind of evidence with its own retention period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(try_from = "String")]
pub enum Scope {
    /// Incoming HTTP requests.
    HttpRequest,
    /// Business activity.
    Activity,
    /// Changes to entities.
    EntityChange,
    /// Security events.
    Security,
    /// Exceptions.
    Exception,
    /// Outgoing requests.
    ExternalRequest,
    /// Message consumers and background jobs.
    Communication,
}

impl Scope {
    /// Every scope, in the order of reports.
    pub const ALL: [Self; 7] = [
        Self::HttpRequest,
        Self::Activity,
        Self::EntityChange,
        Self::Security,
        Self::Exception,
        Self::ExternalRequest,
        Self::Communication,
    ];
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Folds letter case and word separators, so that `http_request` and `HttpRequest` are one name.
pub(crate) fn fold_name(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase).collect()
}

impl FromStr for Scope {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|scope| fold_name(&scope.to_string()) == fold_name(name)).ok_or_else(|| {
            let known = Self::ALL.map(|scope| scope.to_string()).join(", ");
            Error::invalid("scope", format!("{name:?} is not a scope; use one of {known}"))
        })
    }
}

impl TryFrom<String> for Scope {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

/// Sorts a caller's choice of scopes. An empty list is refused, because it reads as "none" and as "all".
pub(crate) fn chosen(scopes: Option<Vec<Scope>>) -> Result<Option<Vec<Scope>>, Error> {
    match scopes {
        Some(list) if list.is_empty() => Err(Error::invalid("scopes", "is empty; name a scope or leave the list out")),
        list => Ok(list.map(|list| Scope::ALL.into_iter().filter(|scope| list.contains(scope)).collect())),
    }
}
