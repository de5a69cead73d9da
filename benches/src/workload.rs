//! The catalogue: which data is purged, by whom, and how fast the product should be.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// The most rows that any bounded contender deletes in one transaction.
pub(crate) const BATCH: u64 = 1000;

/// A value's spelling on the command line and in reports.
pub(crate) fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Engine {
    Postgres,
    Mysql,
    Sqlite,
    Mongodb,
    /// The PostgreSQL that has pg_partman
    Partman,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Contender {
    /// `retention run` with default settings
    Product,
    /// The same with `lanes = 1`
    OneLane,
    /// The same with `drop_shards = true`
    DropShards,
    /// `retention preview`
    Preview,
    /// For each tenant and scope: select 1,000 keys, then delete them
    Original,
    /// For each tenant and scope: one limited delete a batch (SQL)
    Limit,
    /// For each tenant and scope: limited deletes that resume at the last time seen
    Keyset,
    /// All tenants at once, in key order
    Sweep,
    /// Percona's pt-archiver in bulk mode (MySQL)
    PtArchiver,
    /// pg_partman dropping partitions
    PgPartman,
    /// MongoDB's TTL monitor, from its first deletion to its last
    Ttl,
    /// One delete with no limit
    Unbounded,
    /// One hand-written count of the expired rows
    GroupBy,
}

impl Contender {
    pub(crate) const PER_TENANT_LOOPS: &[Self] = &[Self::Original, Self::Limit, Self::Keyset];
    pub(crate) const LOOPS: &[Self] = &[Self::Original, Self::Limit, Self::Keyset, Self::Sweep];

    pub(crate) fn is_product(self) -> bool {
        matches!(self, Self::Product | Self::OneLane | Self::DropShards | Self::Preview)
    }

    pub(crate) fn deletes(self) -> bool {
        !matches!(self, Self::Preview | Self::GroupBy)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// 400 days, 1,000 tenants, three periods; about 45% of the rows expire
    Backlog,
    /// 10,000 tenants, one day newly expired
    Nightly,
    /// The backlog with one period for all, and also an index on time
    OnePeriod,
    /// Monthly shards, each wholly expired or wholly young
    ExpiredShards,
    /// The same as partitions of one table
    ExpiredPartitions,
    /// The backlog while a host inserts rows
    Neighbour,
    /// The backlog, with each row written to a file before it is deleted
    Archive,
    /// A small nightly run
    NightlyLean,
    /// The same expired rows, with ten times as many unexpired ones added
    NightlyPadded,
    TimeIndex,
    NoIndex,
    UuidKeys,
    OneTenant,
    DistinctPeriods,
    ManyTenants,
    Holds,
    MostStay,
    Shards,
    NothingExpired,
    Tiny,
    /// One expired row more than a run may delete
    Cap,
}

/// The product's `subject` should be `times` as fast as the fastest of `peers`.
pub(crate) struct Goal {
    pub(crate) subject: Contender,
    pub(crate) peers: &'static [Contender],
    pub(crate) times: f64,
}

impl Workload {
    pub(crate) fn is_variant(self) -> bool {
        (Self::TimeIndex..=Self::Tiny).contains(&self)
    }

    pub(crate) fn suite(self) -> &'static str {
        match self {
            Self::Backlog | Self::Nightly => "headline",
            Self::Cap => "cap",
            _ if self.is_variant() => "variants",
            _ => "extras",
        }
    }

    /// The size at scale 1. Engines differ so that a backlog takes about as long on each.
    pub(crate) fn rows(self, engine: Engine) -> u64 {
        let backlog = match engine {
            Engine::Postgres | Engine::Partman => 1_000_000,
            Engine::Sqlite => 500_000,
            Engine::Mysql => 300_000,
            Engine::Mongodb => 200_000,
        };
        match self {
            Self::Cap => 10_000 * BATCH,
            Self::Tiny => 100,
            Self::Nightly => 3_000_000,
            Self::NightlyLean | Self::NightlyPadded => backlog / 5,
            _ if self.is_variant() => backlog / 4,
            _ => backlog,
        }
    }

    /// Who takes part unless the command line says otherwise; nobody, if the workload is not for this engine.
    pub(crate) fn contenders(self, engine: Engine) -> Vec<Contender> {
        use Contender::*;
        // SQLite removes index entries at once, so there is nothing for a keyset to skip.
        let best = if engine == Engine::Sqlite { Limit } else { Keyset };
        let backlog = [Product, OneLane, Preview, Original, best, Sweep, Unbounded, GroupBy];
        match (self, engine) {
            (Self::ExpiredPartitions, Engine::Partman) => vec![Product, DropShards, PgPartman],
            (Self::ExpiredPartitions, _) | (_, Engine::Partman) | (Self::ExpiredShards, Engine::Mongodb) => vec![],
            (Self::ExpiredShards, _) => vec![Product, DropShards],
            (Self::OnePeriod, Engine::Mongodb) => vec![Product, Ttl, Unbounded],
            (Self::Cap, Engine::Postgres) | (Self::NightlyLean | Self::NightlyPadded, _) => vec![Product],
            (Self::Archive, Engine::Mysql) => vec![Product, PtArchiver],
            (Self::OnePeriod | Self::Cap | Self::Archive, _) => vec![],
            (Self::Backlog, Engine::Mysql) => [&backlog[..], &[Limit, PtArchiver]].concat(),
            (Self::Backlog, _) => backlog.to_vec(),
            (Self::Nightly, _) => vec![Product, best],
            (Self::Neighbour, _) => vec![Product, OneLane, best, Sweep],
            _ => vec![Product, best, Sweep],
        }
    }

    pub(crate) fn goals(self, engine: Engine) -> Vec<Goal> {
        use Contender::*;
        let goal = |peers, times| Goal { subject: Product, peers, times };
        let mut goals = match (self, engine) {
            (Self::Backlog, Engine::Postgres) => vec![goal(&[Keyset], 2.0), goal(&[Original], 6.0)],
            (Self::Backlog, Engine::Mysql) => vec![goal(&[PtArchiver], 3.5), goal(&[Limit], 2.0)],
            (Self::Backlog, Engine::Mongodb) => vec![goal(&[Original], 3.0), goal(&[Unbounded], 1.0)],
            (Self::Backlog, Engine::Sqlite) => vec![goal(&[Limit, Keyset, Sweep], 2.5)],
            (Self::Archive, _) => vec![goal(&[PtArchiver], 2.0)],
            (Self::Nightly, _) => vec![goal(Contender::PER_TENANT_LOOPS, 8.0)],
            (Self::OnePeriod, Engine::Mongodb) => vec![goal(&[Ttl], 1.0)],
            _ => vec![],
        };
        if self == Self::Backlog && engine != Engine::Sqlite {
            goals.push(goal(Contender::LOOPS, 2.0));
        }
        goals.push(Goal { subject: DropShards, peers: &[Product], times: 10.0 });
        goals.push(Goal { subject: Preview, peers: &[GroupBy], times: 1.0 / 1.25 });
        goals
    }
}
