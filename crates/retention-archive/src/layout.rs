//! Where an object goes.

use retention_core::ports::{ArchivedObject, Consignment};
use sha2::{Digest, Sha256};

const LONGEST_PLAIN_NAME: usize = 64;
const HINT_CHARS: usize = 24;

/// The name holds a hash of the content, so two objects of one name have the same bytes.
pub(crate) fn path(consignment: &Consignment, object: &ArchivedObject) -> String {
    let ArchivedObject { tenant, scope, sha256, .. } = object;
    let [date, oldest, newest] = [consignment.at, object.oldest, object.newest].map(|time| time.date_naive());
    let (tenant, run) = (safe_name(&tenant.to_string()), safe_name(&consignment.run));
    format!("{tenant}/{scope}/{date}/{oldest}_{newest}_{run}_{sha256:.16}.jsonl.zst")
}

/// The id itself if every file system keeps it apart from all others; otherwise `_`, a hint and its hash.
/// No plain name starts with `_`, so the two kinds never meet.
fn safe_name(id: &str) -> String {
    let plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    if id.len() <= LONGEST_PLAIN_NAME && id.chars().all(plain) && !id.starts_with(['_', '-']) && !is_windows_device(id)
    {
        return id.to_owned();
    }
    let hint: String = id.to_ascii_lowercase().chars().filter(|&c| plain(c)).take(HINT_CHARS).collect();
    format!("_{hint}-{}", hex::encode(Sha256::digest(id)))
}

fn is_windows_device(name: &str) -> bool {
    matches!(
        name.as_bytes(),
        b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    )
}
