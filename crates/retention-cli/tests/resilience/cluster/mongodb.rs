use mongodb::bson::{Bson, Document, doc};

use crate::{
    database::{Database, port},
    rig::Rig,
    site::wait_until,
    world::{World, assert_honest, is_expired, paced},
};

/// Three members, and a connection to each alone.
pub(super) fn replica_set(rig: &mut Rig) -> (Database, [Database; 3]) {
    let urls = ["a", "b", "c"].map(|name| rig.call(&format!("start_mongodb {name} --replSet set")));
    let hosts = urls.each_ref().map(|url| format!("127.0.0.1:{}", port(url)));
    let members = urls.map(|url| Database::at(&format!("{url}?directConnection=true")));
    let listed = Vec::from_iter(hosts.iter().zip(0..).map(|(host, id)| doc! { "_id": id, "host": host }));
    let settings = doc! { "electionTimeoutMillis": 4000, "heartbeatIntervalMillis": 500 };
    members[0].admin(doc! { "replSetInitiate": { "_id": "set", "members": listed, "settings": settings } });
    let count = |role| members.iter().filter(|member| is(member, role)).count();
    wait_until(|| count("isWritablePrimary") == 1 && count("secondary") == 2);
    (Database::at(&format!("mongodb://{}/?replicaSet=set", hosts.join(","))), members)
}

pub(super) fn is(member: &Database, role: &str) -> bool {
    member.admin(doc! { "hello": 1 }).get_bool(role).unwrap_or(false)
}

#[test]
#[ignore = "needs MongoDB"]
fn a_primary_that_steps_down_mid_run_costs_no_row_and_no_false_count() {
    let mut rig = Rig::with("mongodb");
    let (set, members) = replica_set(&mut rig);
    let world = World::new(set.create("app"), 2000, &paced(100));
    let primary = || members.iter().position(|member| is(member, "isWritablePrimary"));
    let first = primary().unwrap();

    let mut run = world.start_run();
    assert!(run.is_alive());
    members[first].admin(doc! { "replSetStepDown": 120, "secondaryCatchUpPeriodSecs": 60 });
    let report = run.finish().unwrap();
    wait_until(|| primary().is_some_and(|now| now != first));

    assert_honest(&report, world.gone().len(), 0);
    world.assert_next_run_finishes();
}

#[test]
#[ignore = "needs MongoDB"]
fn a_collection_sharded_by_tenant_is_purged_while_a_chunk_moves() {
    purge_while_a_chunk_moves(doc! { "tenant": 1 }, |mongos| {
        mongos.admin(doc! { "split": "app.events", "middle": { "tenant": "globex" } });
        move_chunk(mongos, |chunk| chunk.get_document("min").unwrap().get_str("tenant").is_ok());
        mongos.admin(doc! { "split": "app.events", "middle": { "tenant": "umbrella" } });
    });
}

#[test]
#[ignore = "needs MongoDB"]
fn a_collection_sharded_by_hashed_id_is_purged_while_a_chunk_moves() {
    purge_while_a_chunk_moves(doc! { "_id": "hashed" }, |mongos| {
        mongos.admin(doc! { "split": "app.events", "middle": { "_id": i64::MAX / 2 } });
    });
}

/// `spread` leaves rows on both shards, whichever of them has the last chunk.
fn purge_while_a_chunk_moves(key: Document, spread: impl Fn(&Database)) {
    let mut rig = Rig::with("mongodb");
    rig.call("start_mongodb_replica settings --configsvr");
    let mongos = Database::at(&rig.call("start_mongos router settings"));
    for name in ["left", "right"] {
        let url = rig.call(&format!("start_mongodb_replica {name} --shardsvr --setParameter orphanCleanupDelaySecs=0"));
        mongos.admin(doc! { "addShard": format!("{name}/127.0.0.1:{}", port(&url)), "name": name });
    }
    mongos.admin(doc! { "balancerStop": 1 });
    mongos.admin(doc! { "shardCollection": "app.events", "key": key });
    spread(&mongos);
    let world = World::new(mongos.create("app"), 4000, &paced(150));

    let mut run = world.start_run();
    let is_last = |chunk: &Document| chunk.get_document("max").unwrap().values().any(|max| *max == Bson::MaxKey);
    move_chunk(&mongos, is_last);
    assert!(run.is_alive(), "the run ended before the chunk had moved: {:?}", run.finish());
    let report = run.finish().unwrap();

    assert_eq!(report["status"], "succeeded", "{report}");
    assert_eq!(world.gone().len(), world.inserted(is_expired).len(), "{report}");
    assert_honest(&report, world.gone().len(), 0);
    world.assert_next_run_finishes();
}

/// Moves it to the other shard.
fn move_chunk(mongos: &Database, which: impl Fn(&Document) -> bool) {
    let collection = mongos.find("config", "collections", doc! { "_id": "app.events" }).unwrap().remove(0);
    let chunks = mongos.find("config", "chunks", doc! { "uuid": collection.get("uuid") }).unwrap();
    let chunk = chunks.into_iter().find(which).unwrap();
    let to = if chunk.get_str("shard").unwrap() == "left" { "right" } else { "left" };
    let bounds = vec![chunk.get("min"), chunk.get("max")];
    mongos.admin(doc! { "moveChunk": "app.events", "bounds": bounds, "to": to });
}
