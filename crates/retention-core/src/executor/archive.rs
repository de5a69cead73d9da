use futures::{StreamExt, TryStreamExt, future::join_all, stream};

use crate::{
    Actor, Error, Predicate, Result, Retention,
    engine::Job,
    ledger::Event,
    ports::{ArchiveRow, Consignment, Expired, StoreError},
};

const ROWS_PER_READ: usize = 1000;
/// They end together, so that none holds a transaction open while the archive takes its time over a page.
const READS_AT_ONCE: usize = 3;
const OBJECTS_PER_ENTRY: usize = 500;

/// Returns the rows that are now in the archive and in the ledger, each with the fingerprint of what was stored.
pub(super) async fn archive(
    engine: &Retention,
    actor: &Actor,
    run: &str,
    (job, part): (&Job, usize),
    predicate: &Predicate,
    mut rows: Vec<Expired>,
) -> Result<Vec<Expired>> {
    let failed = Error::of("the archive");
    let archive = engine.archive.as_ref().ok_or_else(|| failed(StoreError::misconfigured("there is none")))?;
    let (table, part) = (&job.table, &job.parts[part]);
    let consignment = Consignment {
        run: run.to_owned(),
        at: predicate.plan.now,
        store: table.store().to_owned(),
        table: table.label(&part.name),
    };

    let reads: Vec<_> = rows
        .chunks_mut(ROWS_PER_READ)
        .map(|rows| async move {
            let contents = part.query.contents(&rows.iter().map(|expired| &expired.row).collect::<Vec<_>>()).await?;
            let read = rows.iter_mut().zip(contents).filter_map(|(expired, content)| {
                let (content, time) = (content?, table.time().read(&expired.row.time)?.latest);
                let fingerprint = *expired.archived.insert(content.fingerprint());
                let (tenant, scope) = (expired.tenant.clone(), expired.scope);
                Some(ArchiveRow { tenant, scope, time, fingerprint, row: content.row, children: content.children })
            });
            Ok::<_, StoreError>(read.collect::<Vec<_>>())
        })
        .collect();
    let pages = stream::iter(reads).chunks(READS_AT_ONCE).then(join_all).flat_map(stream::iter);
    let (mut read_all, mut read_error) = (false, None);
    let end = stream::poll_fn(|_| {
        read_all = true;
        std::task::Poll::Ready(None)
    });
    let pages = pages.inspect_err(|error| read_error = Some(error.clone()));
    let objects = archive.store(&consignment, pages.chain(end).boxed()).await;
    // The archive only passes such an error on.
    read_error.map_or(Ok(()), Err).map_err(Error::of("the audit store"))?;
    let objects = objects.map_err(&failed)?;

    rows.retain(|expired| expired.archived.is_some());
    let stored: u64 = objects.iter().map(|object| object.rows).sum();
    if !read_all || stored != rows.len() as u64 {
        return Err(failed(StoreError::misconfigured(format!(
            "it stored {stored} of the rows, and not all that it was given"
        ))));
    }
    let entries = objects
        .chunks(OBJECTS_PER_ENTRY)
        .map(|objects| Event::Archived { run: run.to_owned(), objects: objects.to_vec() });
    engine.journal.record(actor, entries.collect()).await?;
    Ok(rows)
}
