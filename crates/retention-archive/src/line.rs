//! One archived row as a line of JSON. The row's own text is copied and never parsed, so no number is rounded.

use chrono::{DateTime, Utc};
use retention_core::{
    ports::{ArchiveRow, Consignment},
    time::rfc3339,
};
use serde::Deserialize;
use serde_json::json;

const FORMAT: u32 = 1;
/// Ends the head. It cannot occur within it, where every quote inside a string is escaped.
const ROW: &str = r#","row":"#;

/// The start of every line of one tenant and scope in a consignment.
pub(crate) fn opening(consignment: &Consignment, row: &ArchiveRow) -> String {
    let [tenant, store, table] = [json!(row.tenant), json!(consignment.store), json!(consignment.table)];
    format!(r#"{{"format":{FORMAT},"tenant":{tenant},"scope":"{}","store":{store},"table":{table}"#, row.scope)
}

pub(crate) fn write(lines: &mut String, opening: &str, row: &ArchiveRow) {
    let mut fingerprint = [0; 32];
    hex::encode_to_slice(row.fingerprint, &mut fingerprint).expect("two digits for each byte");
    let fingerprint = str::from_utf8(&fingerprint).expect("digits are text");
    lines.extend([opening, r#","time":""#, &rfc3339(row.time), r#"","fingerprint":""#, fingerprint, "\"", ROW]);
    push_json(lines, &row.row);
    if let Some(children) = &row.children {
        lines.push_str(r#","children":"#);
        push_json(lines, children);
    }
    lines.push_str("}\n");
}

/// A JSON column may keep its line breaks. In JSON they can only be white space, and here they would split the row.
fn push_json(lines: &mut String, json: &str) {
    if json.contains('\n') || json.contains('\r') {
        lines.push_str(&json.replace(['\n', '\r'], " "));
    } else {
        lines.push_str(json);
    }
}

/// What tells one archived row from another.
#[derive(Deserialize)]
pub(crate) struct Head {
    format: u32,
    pub(crate) store: String,
    pub(crate) table: String,
    pub(crate) time: DateTime<Utc>,
    pub(crate) fingerprint: String,
}

impl Head {
    /// `None` for a line of another format.
    pub(crate) fn of(line: &str) -> Option<Self> {
        let (head, _) = line.split_once(ROW)?;
        serde_json::from_str::<Self>(&[head, "}"].concat()).ok().filter(|head| head.format == FORMAT)
    }
}
