use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Error, Result,
    state::{Key, View},
};

const SCANNED_AT_ONCE: usize = 500;

/// Which page of a list to return.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct PageRequest {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// From 1 to 1,000 items; 50 if not given.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub limit: Option<usize>,
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    /// The items.
    pub items: Vec<T>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

impl PageRequest {
    pub(super) fn size(&self) -> Result<usize> {
        Some(self.limit.unwrap_or(50))
            .filter(|size| (1..=1000).contains(size))
            .ok_or_else(|| Error::invalid("limit", "must be from 1 to 1,000"))
    }
}

impl<T> Page<T> {
    /// `items` holds more than a page if there is a next one.
    pub(super) fn of(mut items: Vec<T>, request: &PageRequest, id: impl Fn(&T) -> String) -> Result<Self> {
        let (size, found) = (request.size()?, items.len());
        items.truncate(size);
        Ok(Self { next: items.last().filter(|_| found > size).map(id), items })
    }

    pub(super) async fn newest(
        view: &View,
        kind: &str,
        request: &PageRequest,
        shown: impl Fn(&T) -> bool,
        id: impl Fn(&T) -> String,
    ) -> Result<Self>
    where
        T: DeserializeOwned,
    {
        let not_a_cursor = || Error::invalid("after", "must be the `next` of the page before");
        let mut after = request.after.as_ref().map(|id| Key::of_id(kind, id).ok_or_else(not_a_cursor)).transpose()?;
        let (size, mut items) = (request.size()?, Vec::new());
        let mut wanted = size + 1;
        while items.len() <= size {
            let records = view.list::<T>(kind, after.as_deref(), wanted).await?;
            let exhausted = records.len() < wanted;
            for (key, item) in records {
                after = Some(key);
                items.extend(Some(item?).filter(&shown));
            }
            if exhausted {
                break;
            }
            wanted = SCANNED_AT_ONCE;
        }
        Self::of(items, request, id)
    }
}
