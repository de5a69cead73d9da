//! The `[http]` section.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, de};

use crate::{Result, config::Config, input};

/// What RFC 7518 demands of a key for HS256.
const SHORTEST_SECRET: usize = 32;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `listen` and `jwt`")]
pub(crate) struct HttpSection {
    #[serde(default, deserialize_with = "listen")]
    pub(super) listen: Option<SocketAddr>,
    jwt: Option<JwtSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `issuer`, `audience`, and a secret or public keys")]
pub(super) struct JwtSection {
    pub(super) issuer: String,
    pub(super) audience: String,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
    public_keys_file: Option<PathBuf>,
}

/// What tokens are verified with.
pub(super) enum Trust {
    Secret(String),
    /// The text of a PEM or JWKS file.
    PublicKeys(String),
}

pub(crate) fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().to_lowercase().replacen("localhost:", "127.0.0.1:", 1);
    address.parse().map_err(|_| "must be an IP address and a port, such as 127.0.0.1:8080")
}

fn listen<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    // A bare port gets the same advice as a bad address.
    let text = String::deserialize(deserializer).unwrap_or_default();
    parse_listen(&text).map(Some).map_err(|fault| de::Error::custom(format!("http.listen: {fault}")))
}

impl Config {
    pub(super) fn jwt(&self) -> Result<(&JwtSection, Trust)> {
        let jwt = self.sections.http.jwt.as_ref().ok_or_else(|| {
            let example = r#"jwt = { issuer = "my-app", audience = "retention", secret_env = "RETENTION_JWT_SECRET" }"#;
            self.document.fault("http.jwt", format!("there is no way to verify tokens; under [http], add {example}"))
        })?;
        let read = |key, file: &Path| {
            input::read(&self.document.folder().join(file), 1)
                .map_err(|problem| self.document.fault(key, problem.message))
        };
        let trust = match (&jwt.secret_env, &jwt.secret_file, &jwt.public_keys_file) {
            (Some(name), None, None) => Trust::Secret(self.variable("http.jwt.secret_env", name)?),
            (None, Some(file), None) => Trust::Secret(read("http.jwt.secret_file", file)?.trim().to_owned()),
            (None, None, Some(file)) => Trust::PublicKeys(read("http.jwt.public_keys_file", file)?),
            _ => {
                return Err(self
                    .document
                    .fault("http.jwt", "give one of `secret_env`, `secret_file` and `public_keys_file`"));
            }
        };
        let fault = match &trust {
            Trust::Secret(secret) if secret.len() < SHORTEST_SECRET => {
                "the secret is under 32 bytes, so it could be guessed; make one with `openssl rand -hex 32`"
            }
            // Whoever has the public key could then sign tokens.
            Trust::Secret(secret) if secret.contains("-----BEGIN") || secret.contains(r#""kty""#) => {
                "this is a key, not a shared secret; name its file in `public_keys_file`"
            }
            _ => return Ok((jwt, trust)),
        };
        Err(self.document.fault("http.jwt", fault))
    }
}
