//! The checks of `tenon doctor` that only the running process can make.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::Client;
use tokio::time::timeout;

use crate::api::permissions;
use crate::api::report::Check;
use crate::certs::Current;
use crate::cloud::objects;
use crate::report;
use crate::server::Server;

const EXPIRES_SOON: SignedDuration = SignedDuration::from_hours(7 * 24);
const CONCURRENT_REVIEWS: usize = 8;
const CALLS_LIMIT: Duration = Duration::from_secs(10);

pub(super) async fn run(server: &Server) -> Vec<Check> {
    let acts = !server.observes();
    let mut checks = vec![access(&server.client, acts).await];
    checks.extend(acts.then(|| certificate(&server.tls, Timestamp::now())));
    checks.extend(server.state.report(report::checks));
    if let Some(provider) = server.provider.get() {
        let silent = |_| vec![Check::failed("provider", "it does not answer in time", "check that Tenon reaches it")];
        checks.extend(timeout(CALLS_LIMIT, provider.checks(acts)).await.unwrap_or_else(silent));
    }
    checks
}

fn certificate(tls: &Current, now: Timestamp) -> Check {
    let name = "certificate";
    if let Some(trouble) = tls.trouble.lock().clone() {
        return Check::failed(name, trouble, "see certs/README.md; Tenon tries again by itself");
    }
    let Some(identity) = tls.get() else {
        return Check::failed(name, "there is none yet", "check that Tenon reaches the API server");
    };
    let (end, fix) = (identity.expires_at, "replace the files of --tls-cert and --tls-key; no restart is needed");
    let callers = if identity.checks_clients() { "only certified clients" } else { "anybody who reaches the port" };
    match end.duration_since(now) {
        left if left.is_negative() => Check::failed(name, format!("it expired at {end:.0}"), fix),
        left if left < EXPIRES_SOON => Check::warning(name, format!("it expires at {end:.0}"), fix),
        _ => Check::ok(name, format!("it is valid until {end:.0}; {callers} may call the extender")),
    }
}

async fn access(client: &Client, acts: bool) -> Check {
    let needed = stream::iter(permissions::needed(client.default_namespace(), acts));
    let reviews = needed.map(|wanted| lack(client.clone(), wanted)).buffered(CONCURRENT_REVIEWS);
    let reviews = timeout(CALLS_LIMIT, reviews.try_collect::<Vec<_>>()).await;
    match reviews.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into()))) {
        Err(error) => Check::failed("rbac", format!("cannot ask: {error}"), "check that Tenon reaches the API server"),
        Ok(lacks) if lacks.iter().all(Option::is_none) => Check::ok("rbac", "Tenon has the rights that it needs"),
        Ok(lacks) => {
            let message = format!("Tenon may not: {}", lacks.into_iter().flatten().collect::<Vec<_>>().join(", "));
            Check::failed("rbac", message, "apply the roles of this version's chart or manifests")
        }
    }
}

/// The right in words, if it is lacking.
async fn lack(client: Client, wanted: ResourceAttributes) -> kube::Result<Option<String>> {
    let described = permissions::describe(&wanted);
    Ok((!objects::is_allowed(&client, wanted).await?).then_some(described))
}
