//! Query filters that narrow a search. Each passes at least the documents that could be deleted, and decides nothing.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use mongodb::bson::{self, Bson, Document, bson, doc};
use retention_core::{
    Value,
    search::Probe,
    source::{Filter, Operand, Test, TimeMapping},
};
use uuid::Uuid;

use crate::{
    fields::{Fields, is_positional},
    values::stored_forms,
};

/// The documents of one source that lie in any of the ranges. Tenants with one cutoff share one scan of the index.
pub(crate) fn probes(fields: &Fields, source: usize, probes: &[Probe]) -> Document {
    let mut by_cutoff: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for probe in probes {
        by_cutoff.entry(probe.before).or_default().extend(&probe.tenant);
    }
    any(by_cutoff.into_iter().map(|(before, tenants)| {
        all([of_source(fields, source, &tenants), older(fields.table.time(), before)].concat())
    }))
}

/// The conditions on a source's filter and, unless there are none, on tenants.
pub(crate) fn of_source(fields: &Fields, source: usize, tenants: &[&Value]) -> Vec<Document> {
    let forms: Vec<_> = tenants.iter().flat_map(|tenant| stored_forms(tenant)).collect();
    let tenant = fields.tenant().filter(|_| !tenants.is_empty()).map(|path| doc! { path: { "$in": forms } });
    tenant.into_iter().chain(narrowing(&fields.table.sources()[source].filter)).collect()
}

/// The documents of any source that may be older than `before`. A collation orders text its own way, so under one
/// all text times are brought.
pub(crate) fn sweep(fields: &Fields, before: DateTime<Utc>, collated: bool) -> Document {
    let older = bounds(fields.table.time(), before).into_iter().map(|(kind, bound)| match bound {
        Bson::String(_) if collated => doc! { fields.time(): { "$type": kind } },
        _ => doc! { fields.time(): { "$lt": bound } },
    });
    all(vec![any(older), any(fields.table.sources().iter().map(|source| all(narrowing(&source.filter))))])
}

/// For each type that a time may have, the value that all times before `before` are below.
pub(crate) fn bounds(time: &TimeMapping, before: DateTime<Utc>) -> Vec<(&'static str, Bson)> {
    let date = bson::DateTime::from_millis(before.timestamp_millis() + 1);
    let number = time.number_bound(before).map(|bound| ("number", bound.into()));
    [("date", date.into()), ("string", time.text_bound(before).into())].into_iter().chain(number).collect()
}

/// Negations make one scan of an index, where an `$or` of the types would make one for each.
fn older(time: &TimeMapping, before: DateTime<Utc>) -> Vec<Document> {
    let (kinds, bounds): (Vec<_>, Vec<_>) = bounds(time, before).into_iter().unzip();
    let below = bounds.into_iter().map(|bound| doc! { &time.column: { "$not": { "$gte": bound } } });
    below.chain([doc! { &time.column: { "$type": kinds } }]).collect()
}

/// The tests for which the server, under any collation, passes all that the engine does.
fn narrowing(filter: &Filter) -> Vec<Document> {
    let condition = |test: &Test| match test {
        Test::In(operands) => Some(bson!({ "$in": operands.iter().map(forms).collect::<Option<Vec<_>>>()?.concat() })),
        // Hex digits could also begin an ObjectId, which a pattern does not match.
        Test::Prefix(prefix) if prefix.len() <= 1000 && !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Some(bson!({ "$regex": pattern(prefix) }))
        }
        Test::Null(true) => Some(Bson::Null),
        Test::Gte(Operand::Integer(bound)) => Some(bson!({ "$gte": bound })),
        Test::Lt(Operand::Integer(bound)) => Some(bson!({ "$lt": bound })),
        _ => None,
    };
    let tests = filter.tests().filter(|(path, _)| !is_positional(path));
    tests.filter_map(|(path, test)| Some(doc! { path: condition(test)? })).collect()
}

/// `None` for a fraction, which the server does not take for equal to the decimal that is written the same.
fn forms(operand: &Operand) -> Option<Vec<Bson>> {
    match operand {
        Operand::Bool(flag) => Some(stored_forms(&Value::Bool(*flag))),
        Operand::Integer(integer) => Some(stored_forms(&(*integer).into())),
        Operand::Float(_) => None,
        Operand::Text(text) => {
            let uuid = Uuid::try_parse(text).ok().map(Value::Uuid);
            Some(uuid.iter().chain([&text.as_str().into()]).flat_map(stored_forms).collect())
        }
    }
}

fn pattern(prefix: &str) -> String {
    let escaped = |c: char| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]);
    ['^'].into_iter().chain(prefix.chars().flat_map(escaped)).collect()
}

pub(crate) fn all(conditions: Vec<Document>) -> Document {
    if conditions.is_empty() {
        Document::new()
    } else {
        doc! { "$and": conditions }
    }
}

fn any(conditions: impl Iterator<Item = Document>) -> Document {
    doc! { "$or": conditions.collect::<Vec<_>>() }
}
