//! Request bodies: JSON, within limits of size, memory and time.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::connections::ClientAuth;
use crate::api::bounded::{self, Failure, TooLarge};

const READ_LIMIT: Duration = Duration::from_secs(10);
/// Bytes that the bodies in progress and their answers may hold together. Strangers cannot use up the scheduler's share.
static MEMORY: Semaphore = Semaphore::const_new(192 << 20);
static STRANGERS_MEMORY: Semaphore = Semaphore::const_new(64 << 20);
/// Above what a pod that etcd can store takes. The server's one thread decodes one body at a time.
const DECODED_MIB: usize = 32;

/// A status and the cause, as text.
pub(super) type Rejection = (StatusCode, String);

/// A JSON body of at most `MIB` mebibytes.
pub(super) struct Limited<const MIB: usize> {
    text: String,
    memory: &'static Semaphore,
    _held: SemaphorePermit<'static>,
}

/// An answer counts until it is sent, since its caller need not read it.
struct Unsent {
    json: Vec<u8>,
    _held: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl<const MIB: usize> Limited<MIB> {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Rejection> {
        bounded::from_str(&self.text, DECODED_MIB).map_err(|failure| match failure {
            Failure::TooLarge(limit) => too_large_decoded(limit),
            Failure::Malformed(cause) => {
                bad_request(format_args!("the body is not the JSON that this route takes: {cause}"))
            }
        })
    }

    /// `axum::Json` writes to a buffer that is slower than a vector, which shows with thousands of names.
    pub fn answer(&self, value: &impl Serialize) -> Result<Response, Rejection> {
        let mut json = Vec::with_capacity(self.text.len());
        serde_json::to_writer(&mut json, value).expect("every key is a string");
        json.shrink_to_fit();
        let unsent = Unsent { _held: hold(self.memory, json.len())?, json };
        Ok(([(header::CONTENT_TYPE, "application/json")], Bytes::from_owner(unsent)).into_response())
    }
}

impl<S: Sync, const MIB: usize> FromRequest<S> for Limited<MIB> {
    type Rejection = Rejection;

    async fn from_request(request: Request, _: &S) -> Result<Self, Rejection> {
        let is_trusted = matches!(request.extensions().get(), Some(ClientAuth(Ok(()))));
        let memory = if is_trusted { &MEMORY } else { &STRANGERS_MEMORY };
        let (bytes, _held) = read(request.into_body(), MIB, memory, READ_LIMIT).await?;
        let text =
            String::from_utf8(bytes).map_err(|error| bad_request(format_args!("the body is not JSON: {error}")))?;
        Ok(Self { text, memory, _held })
    }
}

fn hold(memory: &Semaphore, bytes: usize) -> Result<SemaphorePermit<'_>, Rejection> {
    let held = u32::try_from(bytes).ok().and_then(|bytes| memory.try_acquire_many(bytes).ok());
    held.ok_or_else(|| (StatusCode::SERVICE_UNAVAILABLE, "too many large bodies are in progress\n".to_owned()))
}

async fn read(
    body: Body,
    mib: usize,
    memory: &Semaphore,
    limit: Duration,
) -> Result<(Vec<u8>, SemaphorePermit<'_>), Rejection> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {mib} MiB\n"));
    // A declared length is refused before anything is read.
    if body.size_hint().lower() > (mib << 20) as u64 {
        return Err(too_large());
    }
    let longest = body.size_hint().exact().map_or(mib << 20, |declared| declared as usize);
    let reading = async {
        let (mut chunks, mut bytes, mut held) = (body.into_data_stream(), Vec::new(), hold(memory, 0)?);
        while let Some(chunk) = chunks.try_next().await.map_err(bad_request)? {
            let needed = bytes.len() + chunk.len();
            if needed > mib << 20 {
                return Err(too_large());
            }
            // The buffer counts whole, with the room that it has to spare.
            if needed > held.num_permits() {
                let room = (2 * held.num_permits()).min(longest).max(needed);
                held.merge(hold(memory, room - held.num_permits())?);
                bytes.reserve_exact(room - bytes.len());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, held))
    };
    let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {limit:?}\n"));
    timeout(limit, reading).await.map_err(too_slow)?
}

pub(super) fn bad_request(cause: impl std::fmt::Display) -> Rejection {
    (StatusCode::BAD_REQUEST, bounded::abridged(&cause.to_string()) + "\n")
}

pub(super) fn too_large_decoded(limit: TooLarge) -> Rejection {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is {limit}\n"))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{StreamExt, stream};

    use super::*;

    #[test]
    fn an_answer_counts_until_it_is_sent() {
        static MEMORY: Semaphore = Semaphore::const_new(10);
        let body = Limited::<1> { text: String::new(), memory: &MEMORY, _held: hold(&MEMORY, 0).unwrap() };
        let unsent = body.answer(&"four").unwrap();
        assert_eq!(body.answer(&"four").unwrap_err().0, StatusCode::SERVICE_UNAVAILABLE);
        drop(unsent);
        assert!(body.answer(&"four").is_ok());
    }

    #[tokio::test]
    async fn a_body_of_no_declared_length_is_refused_at_the_first_limit_that_it_meets() {
        let cases = [
            (3, 9 << 20, Duration::from_secs(60), StatusCode::PAYLOAD_TOO_LARGE),
            (2, 1 << 20, Duration::from_secs(60), StatusCode::SERVICE_UNAVAILABLE),
            (1, 9 << 20, Duration::from_millis(10), StatusCode::REQUEST_TIMEOUT),
        ];
        for (mib, room, limit, status) in cases {
            let chunks = stream::repeat(Ok::<_, Infallible>(vec![b' '; 1 << 20])).take(mib).chain(stream::pending());
            let memory = Semaphore::new(room);
            assert_eq!(read(Body::from_stream(chunks), 2, &memory, limit).await.unwrap_err().0, status);
            assert_eq!(memory.available_permits(), room);
        }
    }
}
