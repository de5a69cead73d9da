//! A delete that checks its own rows. The server spells each row's sources, key, time and tenant as one string, and looks
//! for it among those of the rows as they were judged. A list of tuples would say the same, at fifteen times the cost.

use std::fmt::Write;

use retention_core::{Row, Value, ports::ColumnKind};

use crate::{mapping::Mapping, shape::Column};

const SECONDS_BEFORE_1970: i64 = 62_167_219_200;

/// `None` where a column or value has no spelling, or a filter reaches into JSON.
pub(super) fn delete_unchanged(mapping: &Mapping, rows: &[&Row]) -> Option<String> {
    let Mapping { shape, key_columns, tenant, time, matched, .. } = mapping;
    // Within a delete, strict mode makes an error of a JSON number that is too large to compare.
    let is_plain = |name| shape.column(name).is_some_and(|column| column.kind != ColumnKind::Json);
    if !mapping.table.sources().iter().flat_map(|source| source.filter.tests()).all(|(name, _)| is_plain(name)) {
        return None;
    }
    let keys = key_columns.iter().map(|key| shape.columns.iter().find(|column| column.sql == *key));
    let facts = [time].into_iter().chain(tenant).map(|field| Some(&field.column));
    let columns = keys.chain(facts).collect::<Option<Vec<_>>>()?;
    let now = columns.iter().copied().map(spelt_by_server).collect::<Option<Vec<_>>>()?.join(", ");
    let mut judged = String::new();
    for row in rows {
        write!(judged, "{}'{}", if judged.is_empty() { "" } else { "," }, row.matched).ok()?;
        for (column, value) in columns.iter().zip(row.key.parts().iter().chain([&row.time, &row.tenant])) {
            spell(&mut judged, column.kind, value)?;
        }
        judged.push('\'');
    }
    let (table, these) = (mapping.by_key(), mapping.is_one_of("t", rows));
    Some(format!(
        "DELETE t FROM {table} WHERE {these} AND CAST(CONCAT_WS(',', {matched}, {now}) AS BINARY) IN ({judged})"
    ))
}

/// Text with no quote, that is equal only for equal values.
fn spelt_by_server(column: &Column) -> Option<String> {
    match column.kind {
        // Adding drops the zeros of ZEROFILL.
        ColumnKind::Integer => Some(format!("{} + 0", column.read)),
        ColumnKind::Instant | ColumnKind::Local => Some(format!("TO_SECONDS({0}), MICROSECOND({0})", column.sql)),
        ColumnKind::Text => Some(format!("HEX({})", column.text.as_ref()?)),
        ColumnKind::Bytes => Some(format!("HEX({})", column.sql)),
        _ => None,
    }
}

/// Appends what [`spelt_by_server`] gives for a value.
fn spell(text: &mut String, kind: ColumnKind, value: &Value) -> Option<()> {
    match (kind, value) {
        // `CONCAT_WS` leaves it out. Only the tenant, which comes last, can have been judged as NULL.
        (_, Value::Null) => Ok(()),
        (_, Value::Integer(integer)) => write!(text, ",{integer}"),
        (_, Value::Instant(at)) => {
            write!(text, ",{},{}", at.timestamp() + SECONDS_BEFORE_1970, at.timestamp_subsec_micros())
        }
        (_, Value::Local(local)) => return spell(text, kind, &Value::Instant(local.and_utc())),
        (ColumnKind::Text, Value::Text(stored)) => write!(text, ",{}", hex::encode_upper(stored)),
        (ColumnKind::Bytes, Value::Bytes(stored)) => write!(text, ",{}", hex::encode_upper(stored)),
        _ => return None,
    }
    .ok()
}
