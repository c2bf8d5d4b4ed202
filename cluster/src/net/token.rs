//! The shared secret in `ADSL_TOKEN`: servers demand it and clients present it.

use adsl_planner::error::{Error, Result};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;

const SCHEME: &str = "Bearer ";

/// A bearer token, or none. It is never printed.
#[derive(Clone, Debug, Default)]
pub struct Token {
    authorization: Option<AsciiMetadataValue>,
}

impl Token {
    pub fn from_env() -> Result<Self> {
        std::env::var_os("ADSL_TOKEN").map_or(Ok(Self::default()), |secret| Self::new(&secret.to_string_lossy()))
    }

    /// Surrounding space is dropped, as a secret read from a file often ends in a newline.
    pub fn new(secret: &str) -> Result<Self> {
        let secret = secret.trim();
        match AsciiMetadataValue::try_from(format!("{SCHEME}{secret}")) {
            Ok(mut authorization) if !secret.is_empty() && secret.is_ascii() => {
                authorization.set_sensitive(true);
                Ok(Self { authorization: Some(authorization) })
            }
            _ => Err(Error::Invalid(
                "ADSL_TOKEN must be one line of ASCII, and not empty; make one with `openssl rand -hex 32`".into(),
            )),
        }
    }

    pub fn is_set(&self) -> bool {
        self.authorization.is_some()
    }

    fn admits(&self, presented: &[u8]) -> bool {
        let Some(expected) = &self.authorization else { return true };
        presented.split_at_checked(SCHEME.len()).is_some_and(|(scheme, secret)| {
            scheme.eq_ignore_ascii_case(SCHEME.as_bytes()) && secret.ct_eq(&expected.as_bytes()[SCHEME.len()..]).into()
        })
    }
}

/// Signs a client's requests.
impl Interceptor for Token {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert(AUTHORIZATION.as_str(), authorization.clone());
        }
        Ok(request)
    }
}

/// Turns away a request without the token, in the protocol that it came in.
pub(super) async fn guard(State(token): State<Token>, request: Request, next: Next) -> Response {
    const REFUSAL: &str = "wrong or missing token: send `authorization: Bearer TOKEN` with this server's ADSL_TOKEN";
    let headers = request.headers();
    let admitted = token.admits(headers.get(AUTHORIZATION).map_or(&[], |value| value.as_bytes()));
    let grpc = headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"));
    match (admitted, grpc) {
        (true, _) => next.run(request).await,
        (false, true) => Status::unauthenticated(REFUSAL).into_http(),
        (false, false) => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], REFUSAL).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_secret_is_admitted() {
        let token = Token::new("sesame\n").unwrap();
        assert!(token.admits(b"Bearer sesame") && token.admits(b"bearer sesame"));
        for wrong in ["", "sesame", "Bearer ", "Bearer sesam", "Bearer sesame2", "Bearer SESAME", "Basic  sesame"] {
            assert!(!token.admits(wrong.as_bytes()), "{wrong}");
        }
    }

    #[test]
    fn a_secret_that_cannot_guard_is_refused() {
        for secret in ["", " ", "two\nlines", "sésame"] {
            assert!(matches!(Token::new(secret), Err(Error::Invalid(_))), "{secret}");
        }
    }

    #[test]
    fn the_secret_is_not_printed() {
        assert!(!format!("{:?}", Token::new("sesame").unwrap()).contains("sesame"));
    }
}
