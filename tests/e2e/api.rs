//! The CRDs and what Tenon writes, on a real API server; and the commands that print manifests.

use std::process::Command;

use jiff::Timestamp;
use kube::Api;
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use tenon::api::{self, GENERATIONS};
use tenon::model::{Claim, ClaimId, Condition, Generation, Resources};
use tenon::sim::ControlPlane;
use tokio::sync::SemaphorePermit;

use crate::support::manifest::{Manifest, object, pod, provisioner};
use crate::support::{NodeExt, World, cluster_slot};

const PROVISIONER: &str = "manifests/examples/provisioner.yaml";
const NODE_POOL: &str = "manifests/examples/nodepool.yaml";

/// What the command prints, or else its complaint.
fn tenon(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_tenon")).args(arguments).output().unwrap();
    let [printed, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(printed) } else { Err(complaint) }
}

fn example(generation: Generation) -> Manifest {
    let path = if generation == Generation::V1 { NODE_POOL } else { PROVISIONER };
    Manifest(serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
}

/// Each with the field that is at fault, and whether the CRD alone refuses it.
fn invalid_pools() -> impl Iterator<Item = (Manifest, String, bool)> {
    let cases: Vec<Value> = serde_saphyr::from_str(include_str!("../data/invalid-pools.yaml")).unwrap();
    cases.into_iter().map(|case| {
        let generation = if case["kind"] == "NodePool" { Generation::V1 } else { Generation::V1Alpha5 };
        // A rule that spans a list names the list.
        let field = case["field"].as_str().unwrap().split('[').next().unwrap().to_owned();
        let in_schema = generation == Generation::V1 && case["beyondSchema"] != true;
        (example(generation).spec(case["spec"].clone()), field, in_schema)
    })
}

/// An API server with the CRDs and nothing else.
struct Server {
    plane: ControlPlane,
    _slot: SemaphorePermit<'static>,
}

impl Server {
    async fn start() -> Self {
        let _slot = cluster_slot().await;
        let plane = ControlPlane::start().await.unwrap();
        let crds = tenon(&["manifests", "crds"]).unwrap();
        plane.kubectl(&["apply", "--warnings-as-errors", "--filename=-"], &crds).await.unwrap();
        plane.kubectl(&["wait", "--for=condition=Established", "--filename=-"], &crds).await.unwrap();
        Self { plane, _slot }
    }

    /// The object as stored, or the refusal.
    async fn apply(&self, manifest: &Manifest) -> Result<Value, String> {
        let stored = self.plane.kubectl(&["apply", "--output=json", "--filename=-"], &manifest.0.to_string()).await;
        stored.map(|stored| serde_json::from_str(&stored).unwrap()).map_err(|error| format!("{error:#}"))
    }

    /// The cells of the one row of `kubectl get -o wide`.
    async fn row(&self, kind: &str) -> Vec<String> {
        let table = self.plane.kubectl(&["get", kind, "--output=wide", "--no-headers"], "").await.unwrap();
        table.split_whitespace().map(str::to_owned).collect()
    }
}

#[test]
fn the_crds_in_the_repository_are_current() {
    let is_current =
        tenon(&["manifests", "crds"]).unwrap() == std::fs::read_to_string("manifests/chart/crds/crds.yaml").unwrap();
    assert!(is_current, "run `cargo run -- manifests crds > manifests/chart/crds/crds.yaml`");
}

#[tokio::test]
async fn objects_read_back_whole_and_gain_only_their_defaults() {
    let server = Server::start().await;
    let inline = json!({"providerRef": null, "provider": {"any": [{"key": 1}]}});
    let whole = [
        example(Generation::V1Alpha5),
        example(Generation::V1Alpha5).spec(inline),
        example(Generation::V1),
        object("karpenter.sh/v1alpha5", "Provisioner", "no-spec"),
        object("karpenter.sh/v1alpha1", "NodeOverlay", "discount")
            .spec(json!({"requirements": [], "priceAdjustment": "-10%", "capacity": {"a.io/b": 1}, "weight": 5})),
        object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare").spec(json!({
            "provisioningStrategy": "buffer.x-k8s.io/active-capacity", "replicas": 1, "percentage": 10,
            "scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}, "limits": {"cpu": "4"},
        })),
    ];
    for manifest in whole {
        assert_eq!(server.apply(&manifest).await.unwrap()["spec"], manifest.0["spec"]);
    }

    let bare = example(Generation::V1)
        .with(json!({"metadata": {"name": "bare"}}))
        .spec(json!({"disruption": null, "template": {"spec": {"expireAfter": null}}}));
    let stored = server.apply(&bare).await.unwrap();
    assert_eq!(stored["spec"]["template"]["spec"]["expireAfter"], "720h");
    assert_eq!(stored["spec"]["disruption"]["budgets"], json!([{"nodes": "10%"}]));
    let read = |object: &Value| api::pool::read(Generation::V1, &api::decode(object).unwrap()).unwrap();
    let (offline, online) = (read(&bare.0), read(&stored));
    assert_eq!((offline.template, offline.disruption), (online.template, online.disruption));
}

#[tokio::test]
async fn the_crds_alone_refuse_invalid_node_pools_and_forbidden_edits() {
    let server = Server::start().await;
    for (pool, field, _) in invalid_pools().filter(|(.., in_schema)| *in_schema) {
        let refusal = server.apply(&pool).await.unwrap_err();
        assert!(refusal.contains(&field), "{field}: {refusal}");
    }

    let fixed = || example(Generation::V1).spec(json!({"replicas": 1, "weight": null, "limits": null}));
    server.apply(&fixed()).await.unwrap();
    server.plane.kubectl(&["scale", "nodepool", "default", "--replicas=3"], "").await.unwrap();
    let replicas = server.plane.kubectl(&["get", "nodepool", "default", "--output=jsonpath={.spec.replicas}"], "");
    assert_eq!(replicas.await.unwrap(), "3");
    let edits = [
        (json!({"replicas": null}), "cannot be added to or removed"),
        (json!({"template": {"spec": {"nodeClassRef": {"kind": "Other"}}}}), "group and kind cannot be changed"),
    ];
    for (edit, cause) in edits {
        let refusal = server.apply(&fixed().spec(edit)).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn what_tenon_writes_is_stored_whole_and_shows_in_the_columns() {
    let server = Server::start().await;
    let strict = PatchParams::default().validation_strict();
    for &generation in GENERATIONS {
        let (pool_kind, claim_kind) = (api::pool::resource(generation), api::claim::resource(generation));
        let pools = Api::<DynamicObject>::all_with(server.plane.client(), &pool_kind);
        let claims = Api::<DynamicObject>::all_with(server.plane.client(), &claim_kind);
        let stored = server.apply(&example(generation)).await.unwrap();
        let pool = api::pool::read(generation, &api::decode(&stored).unwrap()).unwrap();

        let usage = Resources::from_iter([("cpu", 4000), ("memory", 8 << 30), ("nodes", 1)]);
        let patch = api::pool::status_patch(
            generation,
            &stored["status"],
            api::pool::Observed { usage: usage.clone(), ..Default::default() },
        )
        .unwrap();
        let stored = pools.patch_status("default", &strict, &Patch::Merge(patch)).await.unwrap();
        assert_eq!(
            api::pool::status_patch(
                generation,
                &stored.data["status"],
                api::pool::Observed { usage: usage.clone(), ..Default::default() }
            ),
            None
        );

        let id = ClaimId { name: "default-x".into(), generation };
        let planned = Claim { id, template: pool.template.clone(), ..Claim::default() };
        let stored = claims.create(&PostParams::default(), &api::claim::create(&planned, &pool)).await.unwrap();
        let old = api::claim::read(generation, &stored).unwrap();
        assert_eq!((&old.template, &old.pool), (&pool.template, &Some(pool.id)));

        let mut new = old.clone();
        new.template.labels.insert("node.kubernetes.io/instance-type".into(), "large".into());
        new.status.node_name = Some("node-1".into());
        new.status.capacity = usage;
        new.status.empty_since = Some(Timestamp::now());
        for stage in [&mut new.status.launched, &mut new.status.registered, &mut new.status.initialized] {
            *stage = Condition::Done(Timestamp::now());
        }
        let patch_metadata = async |old: &Claim, new: &Claim| {
            claims.patch("default-x", &strict, &Patch::Merge(api::claim::metadata_patch(old, new).unwrap())).await
        };
        let patch_status = async |old: &Claim, new: &Claim| {
            let patch = Patch::Json::<()>(api::claim::status_patch(old, new).unwrap());
            claims.patch_status("default-x", &strict, &patch).await.map(|it| api::claim::read(generation, &it).unwrap())
        };
        let namesake = Claim { uid: "of-an-earlier-claim".into(), ..old.clone() };
        assert!(patch_metadata(&namesake, &new).await.is_err() && patch_status(&namesake, &new).await.is_err());
        patch_metadata(&old, &new).await.unwrap();
        assert_eq!(patch_status(&old, &new).await.unwrap(), new);
        let mut with_less = new.clone();
        with_less.status.capacity = Default::default();
        assert_eq!(patch_status(&new, &with_less).await.unwrap(), with_less);
        assert_eq!(server.row(&claim_kind.plural).await[..4], ["default-x", "large", "node-1", "True"]);
    }
    assert_eq!(server.row("provisioners").await, ["default", "default", "10"]);
    let row = server.row("nodepools").await;
    assert_eq!([&row[..4], &row[5..]].concat(), ["default", "default", "1", "True", "10", "4", "8Gi"]);

    let edit = ["patch", "nodeclaim", "default-x", "--type=merge", r#"--patch={"spec": {"expireAfter": "1h"}}"#];
    let refusal = server.plane.kubectl(&edit, "").await.unwrap_err();
    assert!(format!("{refusal:#}").contains("cannot be changed"), "{refusal:#}");
}

#[tokio::test]
async fn printed_manifests_apply_and_the_webhooks_fail_open() {
    let server = Server::start().await;
    let ca = server.plane.certs().ca.to_str().unwrap();
    // No such Service exists, so every call fails.
    server
        .plane
        .apply(&tenon(&["manifests", "webhooks", "--service=tenon/tenon", "--ca-file", ca]).unwrap())
        .await
        .unwrap();
    server.apply(&object("v1", "Node", "lone")).await.unwrap();

    let converted = tenon(&["convert", "-f", "manifests/examples", "--node-class=example.org/Other"]).unwrap();
    let stored = server.apply(&Manifest(serde_saphyr::from_str(&converted).unwrap())).await.unwrap();
    let class = json!({"group": "example.org", "kind": "Other", "name": "default"});
    assert_eq!(stored["spec"]["template"]["spec"]["nodeClassRef"], class);
}

#[tokio::test]
async fn the_webhook_refuses_what_the_crds_let_through() {
    let world = World::start().await;
    let machine = object("karpenter.sh/v1alpha5", "Machine", "m")
        .spec(json!({"requirements": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}));
    let pools = invalid_pools().filter(|(.., in_schema)| !in_schema).map(|(pool, field, _)| (pool, field));
    for (manifest, field) in pools.chain([(machine, "spec.requirements[0].key".to_owned())]) {
        let refusal = world.control_plane().apply(&manifest.0.to_string()).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(&field), "{field}: {refusal:#}");
    }

    world.apply([provisioner("valid")]).await;
    let edit = provisioner("valid").spec(json!({"labels": {"team": "a b"}}));
    let refusal = world.control_plane().apply(&edit.0.to_string()).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("spec.labels.team"), "{refusal:#}");

    for switch in
        ["tenon.sh/graceful-expiry", "tenon.sh/terminate-first", "tenon.sh/eviction-cost", "tenon.sh/steer-scale-down"]
    {
        let annotate = ["annotate", "provisioner", "valid", &format!("{switch}=yes")];
        let refusal = world.control_plane().kubectl(&annotate, "").await.unwrap_err();
        assert!(format!("{refusal:#}").contains("denied"), "{refusal:#}");
    }
}

#[tokio::test]
async fn both_generations_launch_side_by_side_under_one_name() {
    let world = World::start().await;
    let unregistered = json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]);
    let node_pool =
        example(Generation::V1).spec(json!({"template": {"spec": {"taints": null, "startupTaints": unregistered}}}));
    let (old, new) = ("karpenter.sh/provisioner-name", "karpenter.sh/nodepool");
    let pods = [pod("old", "1").selecting(old, "default"), pod("new", "1").selecting(new, "default")];
    world.apply([provisioner("default"), node_pool].into_iter().chain(pods)).await;

    for (app, expected) in [("old", [Some("default"), None, None]), ("new", [None, Some("default"), Some("default")])] {
        let node = world.node(&world.host_of(app).await).await.unwrap();
        assert_eq!([old, new, "example.com/class"].map(|key| node.label(key)), expected, "{app}");
    }
    world.kubectl(&["wait", "--for=condition=Ready", "nodepools,nodeclaims,machines", "--all"]).await;
    assert_eq!(world.warnings(), Vec::<String>::new());
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let misspelt = folder.path().join("pool.yaml");
    let text = "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nmetadata: {name: a}\nspec:\n  wieght: 1\n";
    std::fs::write(&misspelt, text).unwrap();
    let webhooks = |url| tenon(&["manifests", "webhooks", "--url", url, "--ca-file", NODE_POOL]);
    let cases = [
        (
            tenon(&["convert", "-f", misspelt.to_str().unwrap()]),
            "pool.yaml:5: Provisioner a: spec.wieght: unknown field",
        ),
        (tenon(&["convert", "-f", NODE_POOL]), "no Provisioner"),
        (webhooks("localhost:8443"), "starts with https://"),
        (webhooks("https://localhost/?a=b"), "no query"),
        (webhooks("https://localhost"), "holds no PEM certificate"),
    ];
    for (outcome, cause) in cases {
        let complaint = outcome.unwrap_err();
        assert!(complaint.contains(cause), "{complaint}");
    }
}
