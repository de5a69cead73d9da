//! Reads a whole table in storage order, in windows of bounded size, each in a transaction of its own.

use std::sync::Arc;

use async_stream::try_stream;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use retention_core::{
    Row, Value,
    ports::{RowStream, StoreError, StoreResult},
    search::{Forced, PAGE},
};

use super::SqlPart;
use crate::{
    dialect::{Mode, Session, join},
    shape::Key,
};

/// About ten thousand rows of a usual size.
const PAGES_PER_WINDOW: u64 = 512;
const SAMPLED_AT_EACH_END: usize = 100;

/// Starts a read in a task of its own, where decoding its rows holds up no batch.
fn ahead<T: Send + 'static>(
    read: impl Future<Output = StoreResult<T>> + Send + 'static,
) -> BoxFuture<'static, StoreResult<T>> {
    tokio::spawn(read).map(|joined| joined.map_err(StoreError::unavailable).flatten()).boxed()
}

impl SqlPart {
    pub(super) fn sweep(self: Arc<Self>, condition: String) -> RowStream {
        Box::pin(try_stream! {
            if self.mapping.key == Key::Position {
                let reads = self.page_windows(self.size().await?.pages, &condition).map(|window| {
                    let part = self.clone();
                    ahead(async move { part.read(&window).await })
                });
                for await rows in stream::iter(reads).buffered(2) {
                    yield rows?;
                }
                return;
            }
            let read = |after| {
                let (part, condition) = (self.clone(), condition.clone());
                ahead(async move { part.key_window(&mut *part.store.begin(Mode::Read).await?, after, &condition).await })
            };
            let mut next = Some(read(None));
            while let Some(window) = next {
                let (rows, last) = window.await?;
                next = last.map(Some).map(read);
                yield rows;
            }
        })
    }

    pub(super) fn page_windows<'a>(&'a self, pages: u64, condition: &'a str) -> impl Iterator<Item = String> + 'a {
        let width = if self.store.search == Forced::No { PAGES_PER_WINDOW } else { 1 };
        (0..pages).step_by(width as usize).map(move |first| {
            format!(
                "FROM {} WHERE t.ctid >= '({first},0)' AND t.ctid < '({},0)' AND {condition}",
                self.mapping.by_key(),
                first + width
            )
        })
    }

    /// The rows of the window after a key, and the window's last key unless the table ends in it. The end is found first,
    /// so that a statement stays short where few rows qualify.
    pub(super) async fn key_window(
        &self,
        session: &mut dyn Session,
        after: Option<Value>,
        condition: &str,
    ) -> StoreResult<(Vec<Row>, Option<Value>)> {
        let (mapping, rows) = (&self.mapping, if self.store.search == Forced::No { PAGE } else { 7 });
        let (table, key) = (mapping.by_key(), join(mapping.key_columns.clone()));
        let after = after.map_or(Ok("TRUE".to_owned()), |key| mapping.is_after(&key))?;
        let last = session
            .fetch(&format!("SELECT {key} FROM {table} WHERE {after} ORDER BY {key} LIMIT 1 OFFSET {}", rows - 1))
            .await?;
        let last = last.into_iter().next().map(|cells| mapping.take_key(&mut cells.into_iter()));
        let up_to = last.as_ref().map_or(Ok("TRUE".to_owned()), |key| mapping.is_up_to(key))?;
        Ok((mapping.rows(session, &format!("FROM {table} WHERE {after} AND {up_to} AND {condition}")).await?, last))
    }

    /// Unreadable rows gather at the start, since they are never deleted, so the end is sampled too.
    pub(super) async fn both_ends(&self) -> StoreResult<Vec<Row>> {
        let (mapping, session) = (&self.mapping, &mut *self.store.begin(Mode::Read).await?);
        let ends = if mapping.key == Key::Position {
            let pages = mapping.dialect.size(session, &mapping.shape).await?.pages;
            [pages.saturating_sub(8), 0].map(|page| format!("WHERE t.ctid >= '({page},0)'"))
        } else {
            ["DESC", "ASC"].map(|order| {
                format!("ORDER BY {}", join(mapping.key_columns.iter().map(|column| format!("{column} {order}"))))
            })
        };
        let mut sample = Vec::new();
        for end in ends {
            let rows =
                mapping.rows(session, &format!("FROM {} {end} LIMIT {SAMPLED_AT_EACH_END}", mapping.by_key())).await?;
            sample.extend(rows.into_iter().filter(|row| !sample.contains(row)).collect::<Vec<_>>());
        }
        Ok(sample)
    }
}
