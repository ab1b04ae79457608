//! Admission webhooks in the management cluster: one that stops Tenon at a chosen write, and Cluster API's own.

use std::sync::Arc;

use axum::extract::State;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tenon::sim::ControlPlane;
use tokio::task::JoinSet;

use crate::support::manifest::{Manifest, object};

/// Answers one kind of Tenon's writes as a broken API server would, so that Tenon gets no further.
pub struct Obstacle {
    state: Arc<Mutex<Seen>>,
    _server: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    /// Such as `CREATE machines`.
    held: Option<&'static str>,
    has_held: bool,
    is_called: bool,
}

/// `kind` is `Mutating` or `Validating`.
pub fn configuration(plane: &ControlPlane, kind: &str, name: &str, url: &str, rule: &Value) -> Manifest {
    let authority = BASE64_STANDARD.encode(std::fs::read(&plane.certs().ca).unwrap());
    let webhook = json!({
        "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": authority}, "rules": [rule],
    });
    object("admissionregistration.k8s.io/v1", &format!("{kind}WebhookConfiguration"), name)
        .with(json!({"webhooks": [webhook]}))
}

impl Obstacle {
    pub async fn start(plane: &ControlPlane) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap().into_std().unwrap();
        let (url, state) = (format!("https://{}", listener.local_addr().unwrap()), Arc::default());
        let tls = RustlsConfig::from_pem_file(&plane.certs().cert, &plane.certs().key).await.unwrap();
        let service = Router::new().fallback(review).with_state(Arc::clone(&state)).into_make_service();
        let mut server = JoinSet::new();
        server.spawn(async { axum_server::from_tcp_rustls(listener, tls).unwrap().serve(service).await.unwrap() });
        let resources = ["machines", "kubeadmconfigs", "simmachines"];
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources});
        plane.apply(&configuration(plane, "Validating", "obstacle", &url, &rule).0.to_string()).await.unwrap();
        Self { state, _server: server }
    }

    /// The API server takes a moment to heed a new webhook.
    pub fn is_called(&self) -> bool {
        self.state.lock().is_called
    }

    pub fn hold(&self, write: Option<&'static str>) {
        let mut seen = self.state.lock();
        (seen.held, seen.has_held) = (write, false);
    }

    pub fn has_held(&self) -> bool {
        self.state.lock().has_held
    }
}

async fn review(State(seen): State<Arc<Mutex<Seen>>>, Json(mut review): Json<Value>) -> Json<Value> {
    let (request, mut seen) = (review["request"].take(), seen.lock());
    let write = [&request["operation"], &request["resource"]["resource"]].map(|it| it.as_str().unwrap()).join(" ");
    let is_tenons =
        request["userInfo"]["username"] == "system:serviceaccount:default:tenon" && request["dryRun"] != true;
    let is_held = is_tenons && seen.held == Some(&write);
    (seen.is_called, seen.has_held) = (true, seen.has_held || is_held);
    review["response"] = json!({"uid": request["uid"], "allowed": !is_held, "status": {"code": 503}});
    Json(review)
}
