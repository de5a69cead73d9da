//! The property of [`audit_conformance!`](crate::audit_conformance), on seeded random worlds.

use std::sync::Arc;

use chrono::TimeDelta;
use proptest::{
    collection::{btree_map, vec},
    option::{of, weighted},
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::TestRunner,
};

use super::{
    Fixture, Layout, TestRow, builder, every, now,
    oracle::{Evidence, Freeze, World},
    root, save, start,
};
use crate::{
    HoldRequest, Limits, Periods, RunStatus, Scope,
    search::{Forced, Index},
    source::Test,
};

const WORLDS: usize = 24;

fn worlds() -> impl Strategy<Value = World> {
    // Half-days, so that many rows lie exactly on a cutoff or at the end of a hold.
    let hours = || (0..24i64).prop_map(|half_days| half_days * 12);
    let kinds = select(vec!["http", "https", "HTTP", "job", "job ", "other"]);
    let row = (weighted(0.95, 0..6i64), weighted(0.95, hours()), weighted(0.9, kinds), of(0..6i64));
    let row = row.prop_map(|(tenant, hours_old, kind, level)| Evidence { tenant, hours_old, kind, level });
    let hold = (weighted(0.8, 0..6i64), any::<bool>(), of(hours()), of(hours())).prop_map(
        |(tenant, exceptions_only, least, span)| Freeze {
            tenant,
            exceptions_only,
            at_least_hours_old: least,
            at_most_hours_old: span.map(|span| least.unwrap_or(0) + span / 2),
        },
    );
    let periods = || [0..9u32, 0..9, 0..9, 0..9];
    (vec(row, 20..120), periods(), 0..4u32, btree_map(1..6i64, periods(), 0..5), vec(hold, 0..3))
        .prop_map(|(rows, defaults, floor, policies, holds)| World { rows, defaults, floor, policies, holds })
}

fn periods([request, exception, cap_consumer, background_job]: [u32; 4]) -> Periods {
    Periods { request, exception, cap_consumer, background_job, ..Periods::ZERO }
}

/// Random rows, tenants, policies, holds, batch sizes and ways of searching leave the rows that the oracle keeps, and the
/// preview counts the rest.
pub async fn survivors_match_the_oracle_and_the_preview(fixture: Arc<impl Fixture>) {
    let (by_tenant, by_time) = (Some(Index::Tenant), Some(Index::Time));
    let paths = select(vec![
        (Forced::Sweep, None),
        (Forced::Sweep, by_tenant),
        (Forced::Probe, by_tenant),
        (Forced::Probe, by_time),
    ]);
    let cases = (worlds(), paths, any::<bool>(), 1..40usize, 1..4usize);
    let mut runner = TestRunner::deterministic();
    let cases: Vec<_> = (0..WORLDS).map(|_| cases.new_tree(&mut runner).unwrap().current()).collect();
    let ago = |hours| now() - TimeDelta::hours(hours);

    for (number, (world, (search, index), integer_tenants, batch_size, lanes)) in cases.into_iter().enumerate() {
        let table = format!("world_{number}");
        let row = |(row, id): (&Evidence, i64)| TestRow {
            id,
            tenant: row.tenant.map(|id| id.to_string()),
            at: row.hours_old.map(ago),
            kind: row.kind.map(str::to_owned),
            level: row.level,
        };
        fixture
            .create(&table, Layout { integer_tenants, index }, &world.rows.iter().zip(1..).map(row).collect::<Vec<_>>())
            .await;
        let sources = [
            TestRow::source(Scope::HttpRequest, &table).only("kind", Test::Prefix("http".into())),
            TestRow::source(Scope::Exception, &table).only("level", Test::Gte(3.into())),
            TestRow::source(Scope::Communication, &table).only("kind", Test::In(vec!["job".into()])),
        ];
        let limits = Limits { batch_size, lanes, ..Limits::default() };
        let engine =
            start(builder(fixture.store(search)).sources(sources).defaults(periods(world.defaults)).limits(limits))
                .await;
        for (tenant, days) in &world.policies {
            save(&engine, &tenant.to_string(), periods(*days)).await;
        }
        for tenant in 0..6 {
            assert!(engine.set_floors(&root(), &tenant.into(), every(world.floor)).await.unwrap().confirmed);
        }
        for hold in &world.holds {
            let (from, until) = (hold.at_most_hours_old.map(ago), hold.at_least_hours_old.map(ago));
            let (tenant, scopes) = (hold.tenant.map(Into::into), hold.exceptions_only.then(|| vec![Scope::Exception]));
            let request = HoldRequest { tenant, scopes, from, until, reason: "a case".into(), allow_unknown: true };
            assert!(engine.place_hold(&root(), request).await.unwrap().confirmed);
        }

        let kept: Vec<i64> = world.rows.iter().zip(1..).filter(|(row, _)| world.keeps(row)).map(|(_, id)| id).collect();
        let lost_by =
            |tenant| world.rows.iter().filter(|row| row.tenant == Some(tenant) && !world.keeps(row)).count() as u64;
        assert_eq!(engine.preview(&root(), &1.into(), None).await.unwrap().expired, lost_by(1), "{table}: {world:?}");
        let previewed = engine.preview_all(&root(), false).await.unwrap().expired;
        let report = engine.run(&root()).await.unwrap();
        assert_eq!(report.summary.status, RunStatus::Succeeded, "{table}: {:?}", report.details.failures);
        assert_eq!(fixture.survivors(&table).await, kept, "{table}: {world:?}");
        assert_eq!([previewed, report.summary.deleted], [(world.rows.len() - kept.len()) as u64; 2], "{table}");
        let counts: Vec<_> = report.tenants.iter().map(|outcome| (outcome.tenant.clone(), outcome.deleted)).collect();
        assert_eq!(counts, (0..6).map(|tenant| (tenant.into(), lost_by(tenant))).collect::<Vec<_>>(), "{table}");
    }
}
