//! Bad input gets an answer that names the cause, and stops nothing.

use reqwest::StatusCode;
use serde_json::json;

use crate::support::manifest::{object, pod, provisioner};
use crate::support::{Options, World};

const ROUTES: [&str; 6] = ["/filter", "/select", "/prioritize", "/preempt", "/mutate", "/validate"];

#[tokio::test]
async fn a_malformed_or_oversized_request_gets_a_4xx_that_names_the_cause() {
    let world = World::start().await;
    let post = async |route, body: Vec<u8>| {
        let request = world.tenon().post(route).header("content-type", "application/json").body(body);
        let answer = request.send().await.unwrap();
        (answer.status(), answer.text().await.unwrap())
    };
    for route in ROUTES {
        let (field, wrong_type) = match route {
            "/mutate" | "/validate" => ("request", json!({"request": 7})),
            _ => ("Pod", json!({"Pod": 7})),
        };
        let cases = [
            (b"".to_vec(), "EOF"),
            (b"{\"a\": ".to_vec(), "EOF"),
            (b"\xff\xfe".to_vec(), "invalid utf-8"),
            (wrong_type.to_string().into_bytes(), field),
        ];
        for (body, cause) in cases {
            let (status, text) = post(route, body).await;
            assert!(status.is_client_error() && text.contains(cause), "{route}: {status}: {text}");
        }
    }
    for (route, mib) in [("/mutate", 9), ("/validate", 9), ("/filter", 300)] {
        let (status, text) = post(route, vec![b' '; mib << 20]).await;
        assert!(status == StatusCode::PAYLOAD_TOO_LARGE && text.contains("MiB"), "{route}: {status}: {text}");
    }
    let kind = json!({"group": "karpenter.sh", "version": "v1", "kind": "NodePool"});
    let request = json!({"uid": "u", "kind": kind, "operation": "CREATE", "object": vec![json!({"": 0}); 200_000]});
    let (status, text) = post("/mutate", json!({"request": request}).to_string().into()).await;
    assert!(status == StatusCode::PAYLOAD_TOO_LARGE && text.contains("16 MiB once decoded"), "{status}: {text}");

    let owner = json!([{"apiVersion": "example.com/v1", "kind": "Job", "name": "n".repeat(300_000), "uid": "1", "controller": true}]);
    world.apply([provisioner("default"), pod("web", "1").with(json!({"metadata": {"ownerReferences": owner}}))]).await;
    world.host_of("web").await;
}

#[tokio::test]
async fn an_invalid_provisioner_is_denied_with_the_field_named() {
    let world = World::start().await;
    let cases = [
        (json!({"requirements": [{"key": "size", "operator": "Gt", "values": ["big"]}]}), "spec.requirements[0]"),
        (json!({"labels": {"not a key": "a"}}), "spec.labels"),
        (json!({"limits": {"resources": {"cpu": "-1"}}}), "spec.limits.resources"),
        (json!({"ttlSecondsAfterEmpty": -1}), "spec.ttlSecondsAfterEmpty"),
        (json!({"ttlSecondsAfterEmpty": 1, "consolidation": {"enabled": true}}), "ttlSecondsAfterEmpty"),
    ];
    for (spec, field) in cases {
        let error = world.control_plane().apply(&provisioner("bad").spec(spec).0.to_string()).await.unwrap_err();
        assert!(error.to_string().contains(field), "{error}");
    }
}

#[tokio::test]
async fn an_unreadable_object_is_reported_and_stops_no_watch() {
    let mut world = World::without_tenon(Options { webhooks: false, ..Options::default() }).await;
    let unreadable = json!({"requirements": [{"key": "size", "operator": "Gt", "values": ["big"]}]});
    world.apply([provisioner("listed").spec(unreadable.clone())]).await;
    world.start_tenon().await;
    world.apply([provisioner("watched").spec(unreadable), provisioner("default"), pod("web", "1")]).await;
    world.host_of("web").await;
    for name in ["listed", "watched"] {
        let about = |line: &&String| line.contains(name) && line.contains("spec.requirements[0]");
        assert_eq!(world.warnings().iter().filter(about).count(), 1, "{:#?}", world.warnings());
    }
}

#[tokio::test]
async fn a_provisioner_that_becomes_unreadable_keeps_its_nodes() {
    let world = World::with(Options { webhooks: false, ..Options::default() }).await;
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let node = world.host_of("web").await;
    world
        .apply([
            provisioner("default").spec(json!({"labels": {"not a key": "a"}, "limits": {"resources": {"cpu": "-1"}}}))
        ])
        .await;
    world.collected().await;
    assert_eq!((world.host_of("web").await, world.launches()), (node, 1));
}

#[tokio::test]
async fn a_resource_claim_of_a_missing_class_gets_an_event_and_no_node() {
    let world = World::start().await;
    let claims = json!({"resourceClaims": [{"name": "fpga", "resourceClaimName": "fpga"}]});
    let claim = object("resource.k8s.io/v1", "ResourceClaim", "fpga")
        .spec(json!({"devices": {"requests": [{"name": "one", "exactly": {"deviceClassName": "fpga"}}]}}));
    world.apply([provisioner("default"), claim, pod("odd", "1").spec(claims)]).await;
    world.event("odd", "DeviceClass fpga, which does not exist").await;
    world.assert_launches(0).await;
}
