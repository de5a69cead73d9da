//! Lets a port be handed over in an `Arc`, so that a host can keep a handle or choose an adapter at run time.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;

use super::*;
use crate::{RunSummary, TenantId, source::Table};

macro_rules! through_arc {
    ($port:ident { $(async fn $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)+ $({ $($other:tt)+ })? }) => {
        #[async_trait]
        impl<T: $port + ?Sized> $port for Arc<T> {
            $(async fn $method(&self, $($argument: $type),*) -> $output {
                (**self).$method($($argument),*).await
            })+
            $($($other)+)?
        }
    };
}

through_arc!(IStatePort {
    async fn create() -> StoreResult<()>;
    async fn exists() -> StoreResult<bool>;
    async fn append(number: u64, line: &str) -> StoreResult<bool>;
    async fn entries(first: u64, limit: usize) -> StoreResult<Vec<String>>;
    async fn put(records: &[Record]) -> StoreResult<bool>;
    async fn range(from: &str, until: &str, limit: usize) -> StoreResult<Vec<Record>>;
});
through_arc!(IAuditStorePort {
    async fn now() -> StoreResult<DateTime<Utc>>;
    async fn table_names(schema: Option<String>) -> StoreResult<Vec<String>>;
    async fn open(table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>>;
    async fn describe() -> StoreResult<Vec<TableDescription>>;
    async fn replica_lag() -> StoreResult<Option<Duration>>;
});
through_arc!(IClockPort {
    async fn sleep(duration: Duration) -> ();
    {
        fn now(&self) -> DateTime<Utc> {
            (**self).now()
        }
    }
});
through_arc!(ITenantDirectoryPort { async fn tenants() -> StoreResult<Vec<TenantId>>; });
through_arc!(IActivityLogPort { async fn record(activity: &Activity) -> StoreResult<()>; });
through_arc!(ISensitiveOperationApprovalPort {
    async fn confirm(operation: &SensitiveOperation) -> Result<Approval, ApprovalError>;
    async fn settle(operation: &SensitiveOperation, outcome: Option<RunSummary>) -> StoreResult<()>;
});
through_arc!(IArchivePort {
    async fn store(consignment: &Consignment, rows: BoxStream<'_, StoreResult<Vec<ArchiveRow>>>) -> StoreResult<Vec<ArchivedObject>>;
    async fn check_rights() -> StoreResult<()>;
});
through_arc!(ICheckpointPort {
    async fn newest() -> StoreResult<Option<Segment>>;
    async fn create(segment: &Segment) -> StoreResult<bool>;
    async fn check_rights() -> StoreResult<()>;
});
