//! A certificate as a page for people.

use std::sync::LazyLock;

use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, Utc};
use retention_core::{
    Result, RunStatus, Scope,
    ledger::{Certificate, CertificateBody},
    words,
};
use sha2::{Digest, Sha256};

/// A browser hashes the style after turning CRLF into LF, so a checkout's line endings must not reach the hash.
static STYLE: LazyLock<String> = LazyLock::new(|| include_str!("../templates/certificate.css").replace('\r', ""));

/// What a content security policy names to allow the page's style.
pub(crate) fn style_source() -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(STYLE.as_bytes())))
}

/// One printable HTML page that loads nothing, with the signed JSON inside it.
///
/// # Errors
/// [`Error::Invalid`](retention_core::Error::Invalid) if the certificate does not match its own hash and signature.
pub fn certificate_page(certificate: &Certificate) -> Result<String> {
    let body = &certificate.verify(None)?;
    let json = serde_json::to_string(certificate).expect("a certificate has no maps");
    Ok(Page { certificate, body, json, style: &STYLE }.to_string())
}

#[derive(Template)]
#[template(path = "certificate.html")]
struct Page<'a> {
    certificate: &'a Certificate,
    body: &'a CertificateBody,
    json: String,
    style: &'a str,
}

fn instant(at: &DateTime<Utc>) -> String {
    at.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn count(number: &u64) -> String {
    words::count(*number)
}

fn names(scopes: &[Scope]) -> String {
    scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(", ")
}
