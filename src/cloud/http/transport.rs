//! One call to the provider: authentication, limits, and what each status means.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::Config;
use super::wire::{Failure, INSUFFICIENT_CAPACITY};
use crate::cloud::{Error, connection};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_MIB: usize = 64;
/// A provider's message ends up in events and conditions.
const MAX_MESSAGE_CHARS: usize = 500;

pub struct Transport {
    client: reqwest::Client,
    base: Url,
    token_file: Option<PathBuf>,
}

pub struct Answer {
    status: StatusCode,
    body: Vec<u8>,
}

impl Transport {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let base = Url::parse(&config.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.with_context(|| format!("the provider's URL {:?} is not an http or https URL", config.url))?;
        let client = connection::client(&base, config.ca_file.as_deref(), CALL_TIMEOUT)?;
        if let Some(path) = &config.token_file {
            read_token(path)?;
        }
        Ok(Self { client, base, token_file: config.token_file.clone() })
    }

    /// Each segment is escaped, so an instance's ID may hold any character.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().push("v1").extend(segments);
        self.client.request(method, url)
    }

    pub async fn send(&self, mut request: RequestBuilder) -> Result<Answer, Error> {
        // Read for every call, since mounted tokens are rotated.
        if let Some(path) = &self.token_file {
            request = request.header(AUTHORIZATION, read_token(path).map_err(unavailable)?);
        }
        let mut response = request.send().await.map_err(|error| unavailable(error.without_url()))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| unavailable(error.without_url()))? {
            if body.len() + chunk.len() > MAX_ANSWER_MIB << 20 {
                return Err(Error::Unavailable(format!("its answer is over {MAX_ANSWER_MIB} MiB")));
            }
            body.extend(chunk);
        }
        Ok(Answer { status: response.status(), body })
    }
}

impl Answer {
    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    pub fn succeeded(&self) -> Result<(), Error> {
        if self.status.is_success() {
            return Ok(());
        }
        let Failure { code, message } = serde_json::from_slice(&self.body)
            .ok()
            .filter(|it: &Failure| !it.code.is_empty() || !it.message.is_empty())
            .unwrap_or_else(|| Failure { code: String::new(), message: String::from_utf8_lossy(&self.body).into() });
        let message: String = message.trim().chars().take(MAX_MESSAGE_CHARS).collect();
        if self.status == StatusCode::CONFLICT && code == INSUFFICIENT_CAPACITY {
            return Err(Error::InsufficientCapacity(message));
        }
        let mut parts = vec![self.status.to_string(), code, message];
        parts.retain(|part| !part.is_empty());
        Err(match self.status {
            StatusCode::TOO_MANY_REQUESTS => Error::Busy(parts.join(": ")),
            status if status.is_client_error() => Error::Refused(parts.join(": ")),
            _ => Error::Unavailable(parts.join(": ")),
        })
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.succeeded()?;
        connection::json(&self.body)
    }
}

fn unavailable(error: impl Into<anyhow::Error>) -> Error {
    Error::Unavailable(format!("{:#}", error.into()))
}

fn read_token(path: &Path) -> anyhow::Result<HeaderValue> {
    let read = || {
        let text = std::fs::read_to_string(path)?;
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()), "it must hold one ASCII word");
        let mut header = HeaderValue::try_from(format!("Bearer {token}"))?;
        header.set_sensitive(true);
        Ok(header)
    };
    read().with_context(|| format!("the token file {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_keeps_its_words_whatever_their_form() {
        for body in [r#"{"code": "Denied", "message": "no quota"}"#, r#"{"error": "no quota"}"#, "no quota"] {
            let error = Answer { status: StatusCode::FORBIDDEN, body: body.into() }.succeeded().unwrap_err();
            assert!(error.to_string().contains("no quota"), "{error}");
        }
    }
}
