//! The binding webhook. Only the leader knows every binding in flight, so any other replica passes the call on to it.

use std::time::Duration;

use axum::http::header;
use axum::response::Response;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::body::{Limited, Rejection, too_large_decoded};
use super::{Server, Shared};
use crate::api::admission::binding::{self, Binding};
use crate::api::admission::{self, Answer, Review};
use crate::api::lease::Leader;
use crate::certs;
use crate::decide::binding::{Verdict, can_review};

/// Where one replica calls another. Such a call is never passed on again.
pub(super) const FORWARDED_PATH: &str = "/mutate-binding/forwarded";
const LIMIT_MIB: usize = 1;
/// How long an answer waits for the watches to show what the scheduler has already seen.
const WATCH_WAIT: Duration = Duration::from_millis(500);
const WATCH_POLL: Duration = Duration::from_millis(5);
/// Longer than the leader waits for its watches, and shorter than the API server waits for the webhook.
const FORWARD_TIMEOUT: Duration = Duration::from_millis(1500);

/// The client for the leader that was last called.
#[derive(Default)]
pub struct LeaderClient(Mutex<Option<(String, reqwest::Client)>>);

pub(super) async fn mutate(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    let review = body.parse()?;
    let Some(leader) = server.state.read(|cluster| cluster.leader_to_ask().cloned()) else {
        return body.answer(&server.review(review).await?);
    };
    match server.leader_client.ask(&leader, body.text()).await {
        Ok(answer) => body.answer(&answer),
        Err(error) => {
            debug!(leader = leader.address, "a binding is allowed, since the leader does not answer: {error:#}");
            body.answer(&admission::allow(review))
        }
    }
}

pub(super) async fn forwarded(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    body.answer(&server.review(body.parse()?).await?)
}

impl Server {
    async fn review(&self, review: Review<'_>) -> Result<Answer, Rejection> {
        let binding = review.binding().map_err(too_large_decoded)?;
        let Some(Binding { uid, node }) = binding else { return Ok(admission::allow(review)) };
        let deadline = Instant::now() + WATCH_WAIT;
        while self.state.read(|it| it.reviews_bindings() && !can_review(it.view(), &uid, &node))
            && Instant::now() < deadline
        {
            sleep(WATCH_POLL).await;
        }
        let (verdict, answer) = match self.state.change(|cluster, now| cluster.review_binding(&uid, &node, now)) {
            Verdict::Allow => ("allowed", admission::allow(review)),
            Verdict::Redirect(node) => ("redirected", binding::redirect(review, &node)),
            Verdict::Deny(why) => ("denied", binding::deny(review, why.message())),
        };
        self.state.metrics.reviewed_bindings.get_or_create(&[("verdict", verdict.into())]).inc();
        Ok(answer)
    }
}

impl LeaderClient {
    async fn ask(&self, leader: &Leader, review: &str) -> anyhow::Result<Value> {
        let request = self.trusting(&leader.certificate)?.post(format!("https://{}{FORWARDED_PATH}", leader.address));
        let request = request.header(header::CONTENT_TYPE, "application/json").body(review.to_owned());
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    fn trusting(&self, fingerprint: &str) -> anyhow::Result<reqwest::Client> {
        let mut last = self.0.lock();
        if let Some((_, client)) = last.as_ref().filter(|(trusted, _)| trusted == fingerprint) {
            return Ok(client.clone());
        }
        let builder = reqwest::Client::builder().tls_backend_preconfigured(certs::trusting_only(fingerprint)?);
        let client = builder.no_proxy().timeout(FORWARD_TIMEOUT).build()?;
        Ok(last.insert((fingerprint.into(), client)).1.clone())
    }
}
