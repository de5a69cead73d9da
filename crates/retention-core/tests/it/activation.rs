use retention_core::source::Test;

use crate::site::*;

#[tokio::test(start_paused = true)]
async fn missing_state_is_a_refusal_and_never_a_fresh_start() {
    let site = Site::new(&old("a", [1]));
    let engine = site.replica();
    for _ in ["never created", "created, with no entry"] {
        assert_eq!(refusal(engine.run(&root()).await), "state_missing");
        assert_eq!(refusal(engine.activate(&root()).await), "state_missing");
        assert_eq!(refusal(engine.preview_all(&root(), false).await), "state_missing");
        assert_eq!(refusal(prune(&engine, &older_than(50), "T-1").await), "state_missing");
        site.state.create().await.unwrap();
    }
    assert_eq!((site.lines().len(), site.left()), (0, vec![1]));
    assert!(engine.init_state(&root()).await.unwrap());
    assert!(!engine.init_state(&root()).await.unwrap());
    assert_eq!(site.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_goes_until_the_rules_are_activated() {
    let site = Site::new(&old("a", [1]));
    let engine = site.replica();
    engine.init_state(&root()).await.unwrap();
    assert_eq!(refusal(engine.run(&root()).await), "not_activated");
    assert_eq!(refusal(prune(&engine, &older_than(50), "T-1").await), "not_activated");
    let pending = engine.pending_rules(&root()).await.unwrap();
    assert_eq!((pending.active_version, pending.preview.expired, site.left()), (0, 1, vec![1]));

    for _ in 0..2 {
        assert_eq!(engine.activate(&root()).await.unwrap(), 1);
    }
    assert_eq!((run(&engine).await.summary.rules_version, site.left()), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_replica_with_older_rules_deletes_nothing_and_says_what_differs() {
    let site = Site::new(&old("a", [1]));
    let stale = site.start().await;
    site.start_with(|builder| builder.defaults(Periods { security: 365, ..every(30) })).await;
    let Err(Error::RulesDiffer(changes)) = stale.run(&root()).await else { panic!("it ran") };
    assert_eq!((changes, site.left()), (vec!["default security: 30 days, was 365 days".to_owned()], vec![1]));
}

#[tokio::test(start_paused = true)]
async fn rules_activated_mid_run_stop_it() {
    let site = Site::new(&old("a", 1..=20));
    site.delay("delete", SECOND);
    let running = spawn_run(&site.start().await);
    sleep(SECOND * 3 / 2).await;
    site.start_with(|builder| builder.defaults(every(365))).await;
    let left = site.left();
    assert_eq!((codes(&running.await.unwrap()), site.left()), (vec!["rules_differ"], left));
}

#[tokio::test(start_paused = true)]
async fn dropping_one_of_two_like_tests_needs_activation_and_reordering_them_does_not() {
    let source = |kinds: &[&str]| {
        let all = TestRow::source(Scope::Security, "log");
        vec![kinds.iter().fold(all, |source, kind| source.only("kind", Test::NotIn(vec![(*kind).into()])))]
    };
    let site =
        Site { sources: source(&["login", "logout"]), ..Site::new(&[TestRow::new(1, "a", 99).of_kind("login")]) };
    site.start().await;
    let widened = Site { sources: source(&["logout"]), ..site.clone() }.replica();
    assert_eq!(refusal(widened.run(&root()).await), "rules_differ");
    let reordered = Site { sources: source(&["logout", "login"]), ..site.clone() }.replica();
    assert_eq!(outcome(&run(&reordered).await), (RunStatus::Succeeded, 0));
}

#[tokio::test(start_paused = true)]
async fn an_empty_filter_never_means_all() {
    let site = Site::new(&old("a", [1]));
    let engine = site.start().await;
    assert_eq!(refusal(" ".parse::<TenantId>()), "invalid");
    assert_eq!(refusal(engine.run_with(&root(), Some(vec![]), &RunControl::default()).await), "invalid");
    assert_eq!(refusal(prune(&engine, &PruneRequest { scopes: Some(vec![]), ..older_than(50) }, "T").await), "invalid");
    let no_scope = HoldRequest { scopes: Some(vec![]), ..HoldRequest::new(tenant("a"), "case") };
    assert_eq!(refusal(engine.place_hold(&root(), no_scope).await), "invalid");
    let no_value = TestRow::source(Scope::Security, "log").only("kind", Test::In(vec![]));
    assert_eq!(refusal(site.builder().source(no_value).build()), "invalid");

    let source = |extra: &str| {
        let head = "store='app'\nscope='Security'\ntable='log'\ntenant={column='t'}\ntime={column='at'}";
        toml::from_str::<Source>(&format!("{head}\n{extra}"))
    };
    assert!(source("where={kind=['x']}").is_ok());
    for extra in ["where={}", "where={kind=[]}", "where={kind={}}", "where={kind={nto='x'}}", "were={kind='x'}"] {
        assert!(source(extra).is_err(), "{extra}");
    }
}

#[tokio::test(start_paused = true)]
async fn rules_that_could_not_be_read_back_never_enter_the_ledger() {
    let site = Site::new(&old("a", [1]));
    let engine = site.start().await;
    let platform = vec![source::Operand::Float(f64::NAN)];
    let tenant = TenantMapping::Column { name: "t".to_owned(), null_is_platform: false, platform, byte_order: None };
    let odd = site.builder().source(Source { tenant, ..TestRow::source(Scope::Security, "other") }).build().unwrap();
    assert_eq!(refusal(odd.activate(&root()).await), "invalid");
    assert_eq!(outcome(&run(&engine).await), (RunStatus::Succeeded, 1));
}

#[tokio::test(start_paused = true)]
async fn no_source_reaches_the_engines_own_tables() {
    let site = Site::new(&[]);
    let child = Source { children: vec!["public.retention_state".to_owned()], ..site.sources[0].clone() };
    for source in [TestRow::source(Scope::Activity, "Retention_Ledger"), child] {
        assert_eq!(refusal(site.builder().source(source).build()), "invalid");
    }
}
