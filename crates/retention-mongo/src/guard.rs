//! The delete statement: by `_id`, on the condition that an expression still gives each document's own expected value.

use mongodb::bson::{Bson, Document, RawBsonRef, bson, doc};
use retention_core::ports::StoreResult;

use crate::{fields::Found, values::owned};

/// How many ids the server may search one by one.
const SCANNED: usize = 32;

/// A document to delete.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    /// Its place in the batch.
    pub(crate) at: usize,
    pub(crate) found: Found<'a>,
    /// What the guard must still give for it.
    pub(crate) expected: RawBsonRef<'a>,
    /// What it adds to the statement.
    pub(crate) bytes: usize,
}

/// The usual types of id, in the server's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank<'a> {
    Integer(i64),
    Text(&'a str),
    Binary(usize, u8, &'a [u8]),
    ObjectId([u8; 12]),
}

fn rank(id: RawBsonRef<'_>) -> Option<Rank<'_>> {
    Some(match id {
        RawBsonRef::Int32(integer) => Rank::Integer(integer.into()),
        RawBsonRef::Int64(integer) => Rank::Integer(integer),
        RawBsonRef::String(text) => Rank::Text(text),
        // Subtype 2 counts a second length among its bytes.
        RawBsonRef::Binary(binary) if u8::from(binary.subtype) != 2 => {
            Rank::Binary(binary.bytes.len(), binary.subtype.into(), binary.bytes)
        }
        RawBsonRef::ObjectId(id) => Rank::ObjectId(id.bytes()),
        _ => return None,
    })
}

/// The ids of `targets` are distinct. `collated` says that the collection has a default collation.
pub(crate) fn statement(guard: &Bson, targets: &[Target<'_>], collated: bool) -> StoreResult<Document> {
    // Under any collation but its own, the `_id` index would be scanned whole for an id that holds text.
    let holds_text = |target: &Target<'_>| {
        matches!(target.found.id, RawBsonRef::String(_) | RawBsonRef::Symbol(_) | RawBsonRef::Document(_))
    };
    let collated = collated && targets.iter().any(holds_text);
    let mut targets: Vec<_> = targets.iter().collect();
    targets.sort_by_key(|target| rank(target.found.id));
    let is_sorted = !collated && targets.iter().all(|target| rank(target.found.id).is_some());

    let ids = targets.iter().map(|target| owned(target.found.id)).collect::<StoreResult<Vec<_>>>()?;
    let mut expected = targets.iter().map(|target| owned(target.expected)).collect::<StoreResult<Vec<_>>>()?;
    // An id that is not found gives the place -1, which is this last element, and no guard is equal to it.
    expected.push(false.into());
    let start = if is_sorted { bisection(&ids, 0) } else { 0.into() };
    let place = bson!({ "$indexOfArray": [{ "$literal": &ids }, "$_id", start] });
    let expected = bson!({ "$arrayElemAt": [{ "$literal": expected }, place] });
    let (unchanged, collation) = if collated {
        // `acme` may now equal `ACME`, but their hashes differ.
        let hashes = bson!([{ "$toHashedIndexKey": "$$now" }, { "$toHashedIndexKey": "$$then" }]);
        let same = bson!({ "$and": [{ "$eq": ["$$now", "$$then"] }, { "$eq": hashes }] });
        (bson!({ "$let": { "vars": { "now": guard, "then": expected }, "in": same } }), doc! {})
    } else {
        (bson!({ "$eq": [guard, expected] }), doc! { "collation": { "locale": "simple" } })
    };
    let mut statement = doc! { "q": { "_id": { "$in": ids }, "$expr": unchanged }, "hint": { "_id": 1 } };
    statement.extend(collation);
    Ok(statement)
}

/// An expression for where to start looking for `_id` among sorted ids, the first of which is at `offset`. Looking
/// from the beginning each time would cost the server more than half as much again as the deletion.
fn bisection(ids: &[Bson], offset: usize) -> Bson {
    if ids.len() <= SCANNED {
        return (offset as i32).into();
    }
    let (low, high) = ids.split_at(ids.len() / 2);
    let is_low = bson!({ "$lt": ["$_id", { "$literal": &high[0] }] });
    bson!({ "$cond": [is_low, bisection(low, offset), bisection(high, offset + low.len())] })
}
