//! What the archive gets, and what may go afterwards.

use mongodb::bson::{
    Binary, Bson, DateTime, JavaScriptCodeWithScope, Regex, Timestamp, Uuid, doc, oid::ObjectId, spec::BinarySubtype,
};
use retention_core::{
    Scope,
    search::Forced,
    testing::{Fixture, MemoryArchive, builder, start},
};

use crate::{
    fixture::{Mongo, loosest_collation},
    scenario::{old, run, source},
};

async fn archived(mongo: &Mongo) -> Vec<String> {
    let archive = MemoryArchive::default();
    run(&start(builder(mongo.store(Forced::No)).source(source()).archive(archive.clone(), &Scope::ALL)).await).await;
    assert_eq!(mongo.left().await, [0; 0]);
    archive.rows().into_iter().map(|archived| archived.row).collect()
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn every_type_is_archived_as_canonical_extended_json() {
    let mongo = Mongo::standalone().await;
    mongo.command(doc! { "create": "log", "collation": loosest_collation() }).await;
    let document = old(doc! {
        "_id": "text",
        "numbers": [1, i64::MAX, 1.0, 0.1, -0.0, f64::NAN, f64::NEG_INFINITY, Bson::Decimal128("1.10".parse().unwrap())],
        "bytes": [Uuid::new(), Binary { subtype: BinarySubtype::Generic, bytes: vec![0, 255] }],
        "times": [DateTime::from_millis(-1), DateTime::MAX, Timestamp { time: 1, increment: 2 }],
        "text \"\n": ["审计\n\0", "$tenant", Bson::Symbol("s".into()), Regex { pattern: "^a".into(), options: "i".into() }],
        "code": [Bson::JavaScriptCode("f()".into()), JavaScriptCodeWithScope { code: "x".into(), scope: doc! { "x": 1 } }],
        "others": [ObjectId::new(), true, null, Bson::Undefined, Bson::MinKey, Bson::MaxKey, { "a.b": {}, "$c": [] }],
    });
    mongo.fill(&[document]).await;
    let stored = mongo.collection("log").find_one(doc! {}).await.unwrap().unwrap();
    let json: serde_json::Value = serde_json::from_str(&archived(&mongo).await[0]).unwrap();
    assert_eq!(json, Bson::from(stored).into_canonical_extjson());
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_batch_of_documents_over_the_command_limit_goes() {
    let mongo = Mongo::standalone().await;
    mongo.fill(&[15, 3, 3].map(|megabytes| old(doc! { "payload": "x".repeat(megabytes << 20) }))).await;
    assert_eq!(archived(&mongo).await.iter().map(|json| json.len() >> 20).collect::<Vec<_>>(), [15, 3, 3]);
}
