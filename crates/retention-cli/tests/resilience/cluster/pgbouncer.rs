use std::collections::BTreeSet;

use crate::{
    database::Database,
    rig::Rig,
    world::{TENANTS, World, assert_honest, is_expired, paced},
};

/// The connection's process, and then what is left on it. PgBouncer itself sets the excepted settings for each client.
const LEFTOVERS: &str = "
    SELECT pg_backend_pid()::int8 UNION ALL
    SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name NOT IN
                ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings'))
         + (SELECT count(*) FROM pg_prepared_statements)
         + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn postgres_in_transaction_mode_survives_a_kill_and_keeps_no_setting() {
    let mut rig = Rig::with("postgres");
    rig.call("install_pgbouncer");
    let server = Database::at(&rig.call("start_postgres server"));
    let bouncer = Database::at(&rig.call("start_pgbouncer bouncer server"));
    let world = World::new(bouncer.create("app"), 1500, &paced(70));
    world.site.ok("check");

    let mut run = world.start_run();
    assert_eq!(world.site.json(2, "run")["status"], "busy");
    world.site.ok(&format!("hold place --tenant {} --reason case", TENANTS[0]));
    let held = &world.inserted(|row| row.tenant == TENANTS[0]) & &world.present();
    assert!(run.is_alive());
    run.kill();

    world.assert_next_run_leaves(|row| !is_expired(row) || row.tenant == TENANTS[0]);
    assert_eq!(world.present(), &world.inserted(|row| !is_expired(row)) | &held);
    let [killed, next] = &world.history()[..] else { panic!("there were two runs") };
    assert_eq!(killed["status"], "interrupted");
    assert_honest(killed, world.gone().len() - next["deleted"].as_u64().unwrap() as usize, 0);

    // Open transactions pin all three of the pool's connections.
    let clients = [(); 3].map(|()| Database::at(&world.database.url));
    let seen = BTreeSet::from(clients.each_ref().map(|client| client.sql(&format!("BEGIN; {LEFTOVERS}")).unwrap()));
    let pooled = server.sql("SELECT pid::int8 FROM pg_stat_activity WHERE datname = 'app' AND usename = 'postgres'");
    assert_eq!(seen, pooled.unwrap().into_iter().map(|process| vec![process, 0]).collect());
}
