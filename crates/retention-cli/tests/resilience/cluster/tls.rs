use crate::{database::Database, rig::Rig, site::mentions, world::World};

/// `verifying` ends with the parameter that names the authority's file.
fn trusts_only_its_authority(kind: &str, verifying: &str) {
    let mut rig = Rig::with(kind);
    let url = rig.call(&format!("start_with_tls {kind} server"));
    let server = Database::at(&format!("{url}?{verifying}={}", rig.folder.join("ca.crt").display()));
    let world = World::new(server.create("app"), 100, "");

    world.site.edit("retention.toml", "/ca.crt", "/stranger.crt");
    mentions(&world.site.exits(1, "run").stderr, &["certificate"]);
    assert!(world.gone().is_empty());

    world.site.edit("retention.toml", "/stranger.crt", "/ca.crt");
    world.assert_next_run_finishes();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_is_reached_only_with_the_right_authority() {
    trusts_only_its_authority("postgres", "sslmode=verify-full&sslrootcert");
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_is_reached_only_with_the_right_authority() {
    trusts_only_its_authority("mysql", "ssl-mode=verify_identity&ssl-ca");
}

#[test]
#[ignore = "needs MongoDB"]
fn mongodb_is_reached_only_with_the_right_authority() {
    trusts_only_its_authority("mongodb", "tls=true&tlsCAFile");
}
