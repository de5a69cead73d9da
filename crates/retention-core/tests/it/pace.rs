use crate::site::*;

async fn limited(limits: Limits) -> (Site, Retention) {
    let site = Site::new(&old("a", 1..=40));
    let engine = site.start_with(|builder| builder.limits(limits)).await;
    (site, engine)
}

fn lag_limit() -> Limits {
    Limits { max_replica_lag: Some(SECOND * 10), ..limits() }
}

#[tokio::test(start_paused = true)]
async fn rows_per_second_sets_the_rate_even_if_the_clock_is_set_back() {
    let (site, engine) = limited(Limits { rows_per_second: Some(4), lanes: 3, ..limits() }).await;
    let running = spawn_run(&engine);
    sleep(SECOND * 49 / 10).await;
    assert_eq!(site.left().len(), 20);
    site.clock.jump(TimeDelta::hours(-1));
    let report = tokio::time::timeout(SECOND * 6, running).await.expect("it does not wait for the clock");
    assert_eq!(outcome(&report.unwrap()), (RunStatus::Succeeded, 40));
}

#[tokio::test(start_paused = true)]
async fn max_runtime_starts_no_further_batch_and_is_no_success() {
    let (site, engine) = limited(Limits { max_runtime: Some(SECOND * 5 / 2), ..limits() }).await;
    site.delay("delete", SECOND);
    let report = run(&engine).await;
    assert_eq!((outcome(&report), codes(&report)), ((RunStatus::Incomplete, 6), vec!["limit_reached"]));
}

#[tokio::test(start_paused = true)]
async fn replica_lag_pauses_deletion_until_it_is_back_within_the_limit() {
    let (site, engine) = limited(lag_limit()).await;
    site.store.set_lag(Some(SECOND * 11));
    let running = spawn_run(&engine);
    sleep(SECOND * 30).await;
    assert_eq!(site.left().len(), 40);
    site.store.set_lag(Some(SECOND * 10));
    assert_eq!(outcome(&running.await.unwrap()), (RunStatus::Succeeded, 40));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_never_catches_up_ends_a_run_that_has_work_and_no_other() {
    let (site, engine) = limited(lag_limit()).await;
    site.store.set_lag(Some(HOUR));
    assert_eq!(outcome(&run(&engine).await), (RunStatus::Incomplete, 0));
    site.store.tables().get_mut("log").unwrap().clear();
    assert_eq!(outcome(&run(&engine).await), (RunStatus::Succeeded, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failed_lag_probe_is_not_read_as_healthy() {
    let (site, engine) = limited(lag_limit()).await;
    fail(&site.store.hook, "replica_lag");
    let report = run(&engine).await;
    assert_eq!((outcome(&report), codes(&report)), ((RunStatus::Failed, 0), vec!["replica_lag_unknown"]));
}

#[tokio::test(start_paused = true)]
async fn a_lag_probe_that_hangs_pauses_deletion() {
    let (site, engine) = limited(Limits { rows_per_second: Some(2), ..lag_limit() }).await;
    let _running = spawn_run(&engine);
    sleep(SECOND / 2).await;
    site.delay("replica_lag", HOUR);
    sleep(SECOND * 30).await;
    assert!((24..30).contains(&site.left().len()), "{:?}", site.left());
}
