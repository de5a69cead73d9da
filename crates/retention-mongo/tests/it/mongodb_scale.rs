//! Limits of the server, and work that must follow the expired documents.

use futures::TryStreamExt;
use mongodb::bson::{Document, doc};
use retention_core::{
    RunStatus,
    search::Forced,
    testing::{Fixture, builder, root, start},
};

use crate::{
    fixture::Mongo,
    scenario::{aged, source},
};

impl Mongo {
    /// Has the server make that many documents, in which `$n` counts from 0.
    async fn generate(&self, documents: i32, fields: Document) {
        let pipeline = [
            doc! { "$documents": [{ "n": { "$range": [0, documents] } }] },
            doc! { "$unwind": "$n" },
            doc! { "$set": { "n": { "$toLong": "$n" } } },
            doc! { "$set": fields },
            doc! { "$out": "log" },
        ];
        self.database.aggregate(pipeline).await.unwrap();
        self.index("log", doc! { "tenant": 1, "at": 1 }).await;
    }
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_hundred_thousand_tenants_exceed_no_limit() {
    let mongo = Mongo::standalone().await;
    // Together the ids are over the 16 MB of one reply or command.
    let tenant = doc! { "$concat": ["t".repeat(170), { "$toString": "$n" }] };
    let at = doc! { "$cond": [{ "$eq": [{ "$mod": ["$n", 100] }, 0] }, aged(40), aged(20)] };
    mongo.generate(100_000, doc! { "tenant": tenant, "at": at }).await;
    let engine = start(builder(mongo.store(Forced::Probe)).source(source())).await;
    let summary = engine.run(&root()).await.unwrap().summary;
    assert_eq!((summary.status, summary.deleted), (RunStatus::Succeeded, 1000));
    assert!(mongo.left().await == Vec::from_iter((0..100_000).filter(|n| n % 100 != 0)));
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_nightly_run_examines_few_documents_that_stay() {
    let mongo = Mongo::standalone().await;
    let at = doc! { "$cond": [{ "$lt": ["$n", 200] }, aged(40), { "$add": [aged(20), "$n"] }] };
    mongo.generate(30_000, doc! { "tenant": { "$mod": ["$n", 50] }, "at": at }).await;
    let engine = mongo.engine(source()).await;
    mongo.command(doc! { "profile": 2 }).await;
    assert_eq!(engine.run(&root()).await.unwrap().summary.deleted, 200);
    mongo.command(doc! { "profile": 0 }).await;

    let profile: Vec<_> = mongo.collection("system.profile").find(doc! {}).await.unwrap().try_collect().await.unwrap();
    for examined in ["keysExamined", "docsExamined"] {
        let total: i32 = profile.iter().filter_map(|command| command.get_i32(examined).ok()).sum();
        assert!((400..1500).contains(&total), "{examined}: {total}");
    }
    assert!(mongo.left().await == Vec::from_iter(200..30_000));
}
