//! Reads bodies, queries and paths, and lists every bad field at once.

use axum::{
    RequestPartsExt,
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request},
    http::{Uri, request::Parts},
};
use retention_core::{Document, Error, PageRequest, Result, Scope};
use serde_json::Value;

use crate::Problem;

/// The last parameter of that name, since the host's own prefix may have parameters too.
pub(crate) async fn path_parameter(parts: &mut Parts, name: &str) -> Result<String> {
    let parameters = parts.extract::<RawPathParams>().await.ok();
    let value = parameters.iter().flatten().filter(|(key, _)| *key == name).last();
    value.map(|(_, value)| value.to_owned()).ok_or_else(|| Error::invalid("path", "must be percent-encoded UTF-8"))
}

/// The `{id}` of a route.
pub(crate) struct Id(pub(crate) String);

impl<S: Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(path_parameter(parts, "id").await?))
    }
}

/// The page that a query asks for.
pub(crate) struct Paging(pub(crate) PageRequest);

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut fields = Fields::of_query(&parts.uri)?;
        let number = |text: &str| text.parse().map_err(|_| Error::invalid("limit", "must be from 1 to 1,000"));
        let page = PageRequest { after: fields.optional("after", text), limit: fields.optional("limit", number) };
        Ok(Self(fields.finish(Some(page))?))
    }
}

/// A body as text, for the documents that the engine reads itself.
pub(crate) struct Text(pub(crate) String);

impl<S: Send + Sync> FromRequest<S> for Text {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await.ok();
        let text = bytes.as_deref().and_then(|bytes| str::from_utf8(bytes).ok());
        let text = text.ok_or_else(|| Error::invalid("document", "is not UTF-8; save it in that encoding"))?;
        Ok(Self(text.trim_start_matches('\u{feff}').to_owned()))
    }
}

/// A value made of named fields.
pub(crate) trait FromFields: Sized {
    /// Takes every field before giving up on any, so that all faults are noted.
    fn from_fields(fields: &mut Fields) -> Option<Self>;
}

/// A JSON object as the body. No body is an empty object.
pub(crate) struct Input<T>(pub(crate) T);

impl<S: Send + Sync, T: FromFields> FromRequest<S> for Input<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let Text(text) = Text::from_request(request, state).await?;
        let document = if text.is_empty() { Document::default() } else { Document::parse(&text)? };
        Ok(Self(Fields(document).read()?))
    }
}

/// The fields of a body or a query. One that is null counts as left out.
pub(crate) struct Fields(Document);

impl Fields {
    pub(crate) fn of_query(uri: &Uri) -> Result<Self> {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|_| Error::invalid("query", "must be name=value pairs"))?;
        Ok(pairs.into_iter().fold(Self(Document::default()), |fields, (name, text)| fields.with(&name, text)))
    }

    pub(crate) fn with(mut self, name: &str, text: String) -> Self {
        self.0.push(name, text);
        self
    }

    pub(crate) fn read<T: FromFields>(mut self) -> Result<T> {
        let value = T::from_fields(&mut self);
        self.finish(value)
    }

    pub(crate) fn required<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Option<T> {
        let value = self.take(name);
        if value.is_none() {
            self.0.fault(name, "is required");
        }
        self.parse(name, &value?, parse)
    }

    pub(crate) fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Option<T> {
        let value = self.take(name)?;
        self.parse(name, &value, parse)
    }

    pub(crate) fn flag(&mut self, name: &str) -> Option<bool> {
        let flag = self.take(name)?.as_bool();
        if flag.is_none() {
            self.0.fault(name, "must be true or false");
        }
        flag
    }

    /// A list; or, as a query has to write it, names with commas between them.
    pub(crate) fn scopes(&mut self) -> Option<Vec<Scope>> {
        let names = match self.take("scopes")? {
            Value::Array(names) => names,
            Value::String(names) => names.split(',').map(Value::from).collect(),
            other => vec![other],
        };
        names.iter().map(|name| self.parse("scopes", name, str::parse)).collect()
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.0.take(name).filter(|value| !value.is_null())
    }

    fn parse<T>(&mut self, name: &str, value: &Value, parse: impl Fn(&str) -> Result<T>) -> Option<T> {
        let message = match value.as_str().map(parse) {
            Some(Ok(parsed)) => return Some(parsed),
            Some(Err(Error::Invalid(mut violations))) => violations.swap_remove(0).message,
            Some(Err(error)) => error.to_string(),
            None => "must be text, in quotes".to_owned(),
        };
        self.0.fault(name, message);
        None
    }

    fn finish<T>(self, value: Option<T>) -> Result<T> {
        let faults = self.0.finish();
        value.filter(|_| faults.is_empty()).ok_or(Error::Invalid(faults))
    }
}

/// Parses any text as itself.
pub(crate) fn text(text: &str) -> Result<String> {
    Ok(text.to_owned())
}
