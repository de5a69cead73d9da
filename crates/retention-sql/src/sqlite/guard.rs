//! A delete that checks its own rows, by joining the table to the rows as they were judged.

use std::fmt::Write;

use retention_core::{Row, Value};

use crate::mapping::Mapping;

/// `None` for a composite key, for a field within JSON, and for a float, which may come back from its text as another.
pub(super) fn delete_unchanged(mapping: &Mapping, rows: &[&Row]) -> Option<String> {
    let Mapping { dialect, key_columns, tenant, time, matched, .. } = mapping;
    let [key] = &key_columns[..] else { return None };
    if !tenant.iter().chain([time]).all(|field| field.is_native) {
        return None;
    }
    let literal = |value: &Value| (!matches!(value, Value::Float(_) | Value::Other)).then(|| dialect.literal(value));
    let mut judged = String::new();
    for row in rows {
        let (key, tenant, time) = (literal(&row.key)?, literal(&row.tenant)?, literal(&row.time)?);
        write!(judged, "{}({key},{tenant},{time},{})", if judged.is_empty() { "" } else { "," }, row.matched).ok()?;
    }
    let (table, time) = (mapping.by_key(), &time.column.sql);
    let tenant = tenant.as_ref().map_or("NULL", |tenant| &tenant.column.sql);
    // The plus keeps a column's affinity from making text equal to a number.
    Some(format!(
        "DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM (VALUES {judged}) AS judged CROSS JOIN {table} ON {key} = judged.column1
         WHERE +{tenant} IS judged.column2 COLLATE BINARY AND +{time} IS judged.column3 COLLATE BINARY AND {matched} = judged.column4)"
    ))
}
