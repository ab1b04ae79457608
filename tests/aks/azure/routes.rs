//! The stand-in's HTTP: who may call what, pages, and the headers of long operations.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::specification::{self, API_VERSION, LATER_VERSION};
use super::subscription::{Call, Mishap, Refusal, Subscription, refusal};
use super::{
    ACCESS_TOKEN, CLIENT, CLIENT_SECRET, FEDERATED_TOKEN, GROUP, IDENTITY_HEADER, LOCATION, MANAGED_CLUSTER,
    NODE_GROUP, SUBSCRIPTION, SignIn, TENANT, range,
};

const ROLE: &str = include_str!("../../../docs/aks-role.json");

type Shared = State<Arc<Mutex<Subscription>>>;
type Fields = HashMap<String, String>;
type Answer = Result<Response, Refusal>;

pub fn router(subscription: Arc<Mutex<Subscription>>) -> Router {
    Router::new()
        .route(&format!("/{TENANT}/oauth2/v2.0/token"), post(sign_in))
        .route("/identity", get(sign_in_managed))
        .fallback(serve)
        .with_state(subscription)
}

async fn sign_in(State(subscription): Shared, Form(form): Form<Fields>) -> Response {
    let mut subscription = subscription.lock();
    let has = |field: &str, value: &str| form.get(field).is_some_and(|it| it == value);
    let proofs = [
        (SignIn::ClientSecret, has("client_secret", CLIENT_SECRET)),
        (SignIn::WorkloadIdentity, has("client_assertion", FEDERATED_TOKEN)),
    ];
    let is_for_us = has("client_id", CLIENT) && has("scope", &format!("{}/.default", subscription.url));
    let Some((way, _)) = proofs.into_iter().find(|(_, holds)| *holds && is_for_us) else {
        let error = json!({"error_codes": [7000215], "error_description": "AADSTS7000215: Invalid client secret."});
        return (StatusCode::UNAUTHORIZED, Json(error)).into_response();
    };
    subscription.sign_ins.push(way);
    Json(json!({"token_type": "Bearer", "expires_in": 3600, "access_token": ACCESS_TOKEN})).into_response()
}

async fn sign_in_managed(State(subscription): Shared, headers: HeaderMap, Query(query): Query<Fields>) -> Response {
    let is_from_the_machine = headers.get("x-identity-header").is_some_and(|it| it == IDENTITY_HEADER);
    if !is_from_the_machine || query.get("client_id").is_none_or(|it| it != CLIENT) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    subscription.lock().sign_ins.push(SignIn::ManagedIdentity);
    let expires_on = (jiff::Timestamp::now().as_second() + 3600).to_string();
    let resource = &query["resource"];
    Json(json!({"token_type": "Bearer", "expires_on": expires_on, "resource": resource, "access_token": ACCESS_TOKEN}))
        .into_response()
}

async fn serve(State(subscription): Shared, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let path = uri.path().replace("%28", "(").replace("%29", ")");
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let call = Call { method: method.to_string(), path, body, at: Instant::now() };
    let (mishap, answer) = {
        let mut subscription = subscription.lock();
        subscription.calls.push(call.clone());
        let mut mishaps = subscription.mishaps.iter();
        let mishap = mishaps.find(|(method, end, _)| call.method == *method && call.path.ends_with(end)).map(|it| it.2);
        let answer = match mishap {
            Some(Mishap::Refused(status)) => {
                refusal(status, "Refused", "The stand-in was told to refuse.").into_response()
            }
            Some(Mishap::Throttled(seconds)) => {
                ([("retry-after", seconds)], refusal(429, "TooManyRequests", "Slow down.")).into_response()
            }
            Some(Mishap::SubscriptionThrottled) => {
                ([("retry-after", 3600)], refusal(429, "SubscriptionRequestsThrottled", "Slow down.")).into_response()
            }
            _ => {
                let query = Query::try_from_uri(&uri).unwrap().0;
                Exchange { subscription: &mut subscription, call: &call, query, headers }.answer().into_response()
            }
        };
        subscription.advance();
        (mishap, answer)
    };
    match mishap {
        Some(Mishap::AnswerLost) => StatusCode::GATEWAY_TIMEOUT.into_response(),
        Some(Mishap::Unanswered) => std::future::pending().await,
        _ => answer,
    }
}

struct Exchange<'a> {
    subscription: &'a mut Subscription,
    call: &'a Call,
    query: Fields,
    headers: HeaderMap,
}

impl Exchange<'_> {
    fn answer(mut self) -> Answer {
        let segments: Vec<_> = self.call.path.split('/').skip(1).collect();
        match (self.call.method.as_str(), &segments[..]) {
            ("GET", ["prices"]) => {
                let filter = format!(
                    "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{LOCATION}'"
                );
                self.expect("$filter", &filter)?;
                if self.headers.contains_key("authorization") {
                    return Err(refusal(400, "BadRequest", "The price list must not be sent a token."));
                }
                Ok(self.page(range::price_rows(), "Items", "NextPageLink"))
            }
            ("GET", ["subscriptions", SUBSCRIPTION, "providers", "Microsoft.Compute", "skus"]) => {
                self.admit("Microsoft.Compute/skus/read", "2021-07-01")?;
                self.expect("$filter", &format!("location eq '{LOCATION}'"))?;
                Ok(self.page(range::skus(), "value", "nextLink"))
            }
            ("GET", ["subscriptions", SUBSCRIPTION, "providers", _, "locations", LOCATION, "operations", number]) => {
                self.admit("Microsoft.ContainerService/locations/operations/read", API_VERSION)?;
                let status = number.parse().ok().and_then(|number| self.subscription.operation_status(number));
                Ok(Json(status.ok_or_else(|| refusal(404, "NotFound", "Operation not found"))?).into_response())
            }
            (_, ["subscriptions", SUBSCRIPTION, "resourceGroups", GROUP, "providers", below @ ..]) => match below {
                ["Microsoft.ContainerService", "managedClusters", MANAGED_CLUSTER, below @ ..] => {
                    self.in_cluster(below)
                }
                _ => Err(refusal(404, "ResourceNotFound", "The managed cluster was not found.")),
            },
            _ => Err(refusal(404, "NotFound", "There is no such route.")),
        }
    }

    fn in_cluster(&mut self, below: &[&str]) -> Answer {
        if below == ["providers", "Microsoft.Authorization", "permissions"] {
            self.admit("Microsoft.Authorization/permissions/read", "2022-04-01")?;
            let role: Value = serde_json::from_str(ROLE).unwrap();
            let permission = json!({"actions": role["Actions"], "notActions": self.subscription.not_actions});
            return Ok(self.page(vec![permission], "value", "nextLink"));
        }
        let method = self.call.method.as_str();
        let names_release = ["Ubuntu2204", "Ubuntu2404"].iter().any(|it| self.call.body["properties"]["osSKU"] == *it);
        let version = if names_release { LATER_VERSION } else { API_VERSION };
        let verb = [("PUT", "write"), ("DELETE", "delete")].iter().find(|it| it.0 == method).map_or("read", |it| it.1);
        let resource = if below.is_empty() { "managedClusters" } else { "managedClusters/agentPools" };
        self.admit(&format!("Microsoft.ContainerService/{resource}/{verb}"), version)?;
        if let ["agentPools", name] = below {
            specification::check_name(name).map_err(|why| refusal(400, "InvalidParameter", &why))?;
        }
        match (method, below) {
            ("GET", []) => {
                Ok(Json(json!({"location": LOCATION, "properties": {"nodeResourceGroup": NODE_GROUP}})).into_response())
            }
            ("GET", ["agentPools"]) => {
                let pools = self.subscription.pools.keys().filter_map(|name| self.pool(name).ok());
                Ok(self.page(pools.collect(), "value", "nextLink"))
            }
            ("GET", ["agentPools", name]) => Ok(Json(self.pool(name)?).into_response()),
            ("PUT", ["agentPools", name]) => {
                if !self.headers.get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"application/json")) {
                    return Err(refusal(415, "UnsupportedMediaType", "The body must be JSON."));
                }
                let operation = self.subscription.create(name, &self.call.body)?;
                Ok((StatusCode::CREATED, self.accepted(operation), Json(self.pool(name)?)).into_response())
            }
            ("DELETE", ["agentPools", name]) => Ok(match self.subscription.delete(name)? {
                Some(operation) => (StatusCode::ACCEPTED, self.accepted(operation), ()).into_response(),
                None => StatusCode::NO_CONTENT.into_response(),
            }),
            _ => Err(refusal(405, "MethodNotAllowed", "There is no such call.")),
        }
    }

    /// The caller has the role that the documentation gives.
    fn admit(&self, action: &str, api_version: &str) -> Result<(), Refusal> {
        if self.headers.get("authorization").is_none_or(|it| *it != format!("Bearer {ACCESS_TOKEN}")) {
            return Err(refusal(401, "AuthenticationFailed", "The token is missing or wrong."));
        }
        if !ROLE.contains(&format!("\"{action}\"")) {
            return Err(refusal(403, "AuthorizationFailed", &format!("The role does not allow {action}.")));
        }
        self.expect("api-version", api_version)
    }

    fn expect(&self, parameter: &str, value: &str) -> Result<(), Refusal> {
        let found = self.query.get(parameter).filter(|it| *it == value);
        found.map(drop).ok_or_else(|| refusal(400, "InvalidParameter", &format!("{parameter} must be {value}")))
    }

    fn pool(&self, name: &str) -> Result<Value, Refusal> {
        let properties =
            self.subscription.pools.get(name).ok_or_else(|| refusal(404, "NotFound", "Agent Pool not found"))?;
        Ok(
            json!({"name": name, "type": "Microsoft.ContainerService/managedClusters/agentPools", "properties": properties}),
        )
    }

    fn accepted(&self, operation: usize) -> AppendHeaders<Vec<(&'static str, String)>> {
        let place = format!("providers/Microsoft.ContainerService/locations/{LOCATION}/operations/{operation}");
        let url = format!("{}/subscriptions/{SUBSCRIPTION}/{place}?api-version={API_VERSION}", self.subscription.url);
        let retry_after = self.subscription.retry_after.map(|seconds| ("retry-after", seconds.to_string()));
        AppendHeaders([("azure-asyncoperation", url)].into_iter().chain(retry_after).collect())
    }

    fn page(&self, items: Vec<Value>, items_field: &str, link_field: &str) -> Response {
        let start: usize = self.query.get("$skip").map_or(0, |skip| skip.parse().unwrap());
        let end = items.len().min(start + self.subscription.page_size);
        let mut query = self.query.clone();
        query.insert("$skip".into(), end.to_string());
        let link =
            reqwest::Url::parse_with_params(&format!("{}{}", self.subscription.url, self.call.path), query).unwrap();
        let link = (end < items.len()).then(|| link.to_string());
        Json(json!({items_field: items[start.min(end)..end], link_field: link})).into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.0).unwrap(), Json(json!({"error": self.1}))).into_response()
    }
}
