//! Turns a request's bearer token into its principal.

use axum::{extract::Request, http::header::AUTHORIZATION};
use jsonwebtoken::{
    DecodingKey, Validation,
    errors::{Error, ErrorKind},
    jwk::{AlgorithmParameters, JwkSet, PublicKeyUse},
};
use retention_http::Principal;

use super::settings::Trust;
use crate::{Result, config::Config};

/// How far the issuer's clock may be from this one.
const LEEWAY_SECONDS: u64 = 5;

/// Each key accepts only the algorithms of its own kind, so a token cannot have a public key taken for a secret.
pub(super) struct Verifier(Vec<(DecodingKey, Validation)>);

impl Verifier {
    pub(super) fn of(config: &Config) -> Result<Self> {
        let (jwt, trust) = config.jwt()?;
        let keys = match trust {
            Trust::Secret(secret) => vec![DecodingKey::from_secret(secret.as_bytes()).expect("it is not empty")],
            Trust::PublicKeys(text) => {
                public_keys(&text).map_err(|fault| config.document.fault("http.jwt.public_keys_file", fault))?
            }
        };
        let with_rules = |key: DecodingKey| {
            let mut rules = Validation::new_for_family(key.family());
            rules.set_required_spec_claims(&["exp", "iss", "aud"]);
            rules.set_issuer(&[&jwt.issuer]);
            rules.set_audience(&[&jwt.audience]);
            (rules.validate_nbf, rules.leeway) = (true, LEEWAY_SECONDS);
            (key, rules)
        };
        Ok(Self(keys.into_iter().map(with_rules).collect()))
    }

    /// Without a valid token the request goes on with no principal, and the API refuses it.
    pub(super) fn authenticate(&self, mut request: Request) -> Request {
        let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        if let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            match self.verify(token.trim()) {
                Ok(principal) => drop(request.extensions_mut().insert(principal)),
                Err(error) => tracing::info!(cause = ?error.kind(), "a token was refused"),
            }
        }
        request
    }

    fn verify(&self, token: &str) -> Result<Principal, Error> {
        for (key, rules) in &self.0 {
            match jsonwebtoken::decode(token, key, rules) {
                Err(error) if matches!(error.kind(), ErrorKind::InvalidAlgorithm | ErrorKind::InvalidSignature) => {}
                verdict => return verdict.map(|token| token.claims),
            }
        }
        Err(ErrorKind::InvalidSignature.into())
    }
}

fn public_keys(text: &str) -> Result<Vec<DecodingKey>, String> {
    if text.contains("PRIVATE KEY") {
        return Err("holds a private key; extract the public one with `openssl pkey -pubout`".to_owned());
    }
    let keys: Result<Vec<_>, _> = if text.trim_start().starts_with('{') {
        let set: JwkSet = serde_json::from_str(text).map_err(|_| r#"is not a JWKS, as in {"keys": [...]}"#)?;
        let verifying = set.keys.iter().filter(|key| {
            let is_public = !matches!(key.algorithm, AlgorithmParameters::OctetKey(_) | AlgorithmParameters::Other(_));
            is_public && key.common.public_key_use != Some(PublicKeyUse::Encryption)
        });
        verifying.map(DecodingKey::from_jwk).collect()
    } else {
        let blocks = text.match_indices("-----BEGIN").map(|(start, _)| &text.as_bytes()[start..]);
        let read =
            |pem| DecodingKey::from_rsa_pem(pem).or(DecodingKey::from_ec_pem(pem)).or(DecodingKey::from_ed_pem(pem));
        blocks.map(read).collect()
    };
    let keys = keys.ok().filter(|keys| !keys.is_empty());
    keys.ok_or_else(|| "must hold RSA, P-256, P-384 or Ed25519 public keys, as PEM or as a JWKS".to_owned())
}
