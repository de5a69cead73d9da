//! Sends commands to the primary, and words their failures.

use futures::{TryFutureExt, TryStreamExt};
use mongodb::{
    Database,
    bson::{Bson, Document, RawDocumentBuf, doc},
    error::{Error, ErrorKind, WriteFailure},
};
use retention_core::ports::{StoreError, StoreErrorKind, StoreResult};

/// How long a write waits for a majority. Without a limit it would hang for as long as the replicas are down.
pub(crate) const MAJORITY_WAIT_MS: i64 = 60_000;
/// The payload of one command: half of the server's limit, which leaves room for the rest.
const COMMAND_BYTES: usize = 8 << 20;

pub(crate) const DUPLICATE_KEY: i32 = 11000;
pub(crate) const NAMESPACE_EXISTS: i32 = 48;
const UNAUTHORIZED: i32 = 13;
const TIME_LIMIT_EXCEEDED: i32 = 50;

/// Raw commands ignore the client's read preference and concerns, so the host's settings cannot weaken them.
#[derive(Clone, Debug)]
pub(crate) struct Server(pub(crate) Database);

impl Server {
    pub(crate) fn admin(&self) -> Self {
        Self(self.0.client().database("admin"))
    }

    pub(crate) async fn hello(&self) -> StoreResult<Document> {
        self.ask(doc! { "hello": 1 }).await
    }

    /// Runs a command that changes nothing.
    pub(crate) async fn ask(&self, command: Document) -> StoreResult<Document> {
        self.retried(command, |database, command| async move { database.run_raw_command(command).await }).await
    }

    /// Runs a query to its end, so that no cursor outlives the call.
    pub(crate) async fn read(&self, mut command: Document) -> StoreResult<Vec<RawDocumentBuf>> {
        if command.contains_key("find") {
            command.insert("batchSize", i32::MAX);
        }
        let drain = |database: Database, command| async move {
            let (mut batches, mut documents) = (database.run_raw_cursor_command(command).batch().await?, Vec::new());
            while let Some(batch) = batches.try_next().await? {
                for document in batch.doc_slices()? {
                    documents.extend(document?.as_document().map(ToOwned::to_owned));
                }
            }
            Ok(documents)
        };
        self.retried(command, drain).await
    }

    /// Runs a write once, and waits for a majority.
    pub(crate) async fn write(&self, mut command: Document) -> StoreResult<Document> {
        command.insert("writeConcern", doc! { "w": "majority", "wtimeout": MAJORITY_WAIT_MS });
        let (database, action) = (self.0.clone(), action(&command));
        let reply = detached(async move { database.run_command(command).await }).await?;
        let reply = reply.map_err(|error| failure(&action, &error))?;
        let write_error = reply.get_array("writeErrors").ok().and_then(|errors| errors.first()?.as_document());
        match write_error.or(reply.get_document("writeConcernError").ok()) {
            Some(error) => {
                let (code, name) = (error.get_i32("code").unwrap_or(0), error.get_str("codeName").unwrap_or(""));
                Err(StoreError::unavailable(refusal(&action, code, name).message))
            }
            None => Ok(reply),
        }
    }

    /// The driver retries no raw command. One more try, which waits for a primary, carries a read over an election.
    async fn retried<T, F>(&self, command: Document, run: impl Fn(Database, RawDocumentBuf) -> F) -> StoreResult<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let raw = RawDocumentBuf::try_from(&command).map_err(malformed)?;
        let mut result = detached(run(self.0.clone(), raw.clone())).await?;
        if result.as_ref().is_err_and(may_pass) {
            result = detached(run(self.0.clone(), raw)).await?;
        }
        result.map_err(|error| failure(&action(&command), &error))
    }
}

/// Dropping a driver future can corrupt the host's client, so each runs to its end in a task of its own.
pub(crate) fn detached<T: Send + 'static>(
    call: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = StoreResult<T>> {
    tokio::spawn(call).map_err(|_| StoreError::unavailable("the call to MongoDB was aborted"))
}

/// Splits items into runs that each fit in one command.
pub(crate) fn fitting<T>(items: &[T], bytes: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    let mut rest = items;
    std::iter::from_fn(move || {
        let mut total = 0;
        let overflow = rest.iter().position(|item| {
            total += bytes(item);
            total > COMMAND_BYTES
        });
        rest.split_off(..overflow.unwrap_or(rest.len()).max(1))
    })
}

/// A count in a reply, which the server sends as whichever type of number it likes.
pub(crate) fn count(reply: &Document, field: &str) -> StoreResult<u64> {
    match reply.get(field) {
        Some(Bson::Int32(count)) => Ok((*count).max(0) as u64),
        Some(Bson::Int64(count)) => Ok((*count).max(0) as u64),
        Some(Bson::Double(count)) => Ok(*count as u64),
        _ => Err(malformed(())),
    }
}

/// The cause is left out, because it may quote a document.
pub(crate) fn malformed<E>(_cause: E) -> StoreError {
    StoreError::unavailable("a document to or from MongoDB is not valid BSON of the expected shape")
}

pub(crate) fn code(error: &Error) -> Option<i32> {
    match &*error.kind {
        ErrorKind::Command(error) => Some(error.code),
        ErrorKind::Write(WriteFailure::WriteError(error)) => Some(error.code),
        ErrorKind::Write(WriteFailure::WriteConcernError(error)) => Some(error.code),
        _ => None,
    }
}

/// The server's own message is left out, because it may quote a document or the filter.
pub(crate) fn failure(action: &str, error: &Error) -> StoreError {
    match (&*error.kind, code(error)) {
        (ErrorKind::Command(error), _) => refusal(action, error.code, &error.code_name),
        (_, Some(code)) => StoreError::unavailable(refusal(action, code, "").message),
        (ErrorKind::Authentication { .. }, _) => {
            StoreError::misconfigured("MongoDB refused the login; check the user, the password and `authSource`")
        }
        (ErrorKind::BsonDeserialization(_) | ErrorKind::BsonSerialization(_), _) => malformed(()),
        (kind, _) => StoreError::unavailable(format!("MongoDB did not answer {action}: {kind}")),
    }
}

fn refusal(action: &str, code: i32, name: &str) -> StoreError {
    let (kind, cure) = match code {
        UNAUTHORIZED => (StoreErrorKind::Misconfigured, "log in as a user who has the right to it"),
        TIME_LIMIT_EXCEEDED => (StoreErrorKind::Unavailable, "it ran out of time"),
        64 | 100 => (StoreErrorKind::Unavailable, "a majority of the replica set did not confirm it"),
        _ => (StoreErrorKind::Unavailable, "the server's log has the details"),
    };
    StoreError::new(kind, format!("MongoDB failed {action} with error {}; {cure}", format!("{code} {name}").trim_end()))
}

fn action(command: &Document) -> String {
    match command.iter().next() {
        Some((name, Bson::String(collection))) => format!("`{name}` on {collection}"),
        first => format!("`{}`", first.map_or("", |(name, _)| name)),
    }
}

/// Network errors, a lost cursor, and the codes that the specification of retryable reads lists.
fn may_pass(error: &Error) -> bool {
    const CODES: [i32; 14] = [6, 7, 43, 89, 91, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436];
    matches!(*error.kind, ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. })
        || code(error).is_some_and(|code| CODES.contains(&code))
}
