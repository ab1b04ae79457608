//! The documented steps that install or upgrade CRDs, beside Karpenter's and over Tenon's own.

use std::path::Path;

use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use serde_json::{Value, json};
use tenon::api::manifests;
use tenon::sim::ControlPlane;

use crate::support::cluster_slot;

const NODE_POOLS: &str = "nodepools.karpenter.sh";

/// The lines of shell in the README and the docs that deal with CRDs.
fn documented_steps() -> Vec<String> {
    let pages = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let mut steps = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for line in text.split("```sh").skip(1).flat_map(|block| block.split("```").next().unwrap().lines()) {
            if line.contains("helm install") || line.contains("--install tenon ") {
                assert!(line.contains("--skip-crds"), "{}: {line}", page.display());
            } else if line.contains("crds") {
                steps.push(line.trim().to_owned());
            }
        }
    }
    steps.into_iter().sorted().dedup().collect()
}

async fn run(plane: &ControlPlane, step: &str) {
    let folders = [Path::new(env!("CARGO_BIN_EXE_tenon")), plane.kubectl_path()].map(|it| it.parent().unwrap());
    let mut shell = tokio::process::Command::new("/bin/sh");
    let path = std::env::join_paths(folders.into_iter().chain(["/usr/bin", "/bin"].map(Path::new))).unwrap();
    shell.env_clear().env("PATH", path).env("HOME", plane.folder());
    let output = shell.env("KUBECONFIG", plane.kubeconfig()).args(["-c", step]).output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{step}: {}", String::from_utf8_lossy(&output.stderr));
}

async fn stored(plane: &ControlPlane, name: &str) -> Value {
    serde_json::from_str(&plane.kubectl(&["get", "crd", name, "-ojson"], "").await.unwrap()).unwrap()
}

fn name(crd: &Value) -> &str {
    crd["metadata"]["name"].as_str().unwrap()
}

fn schema(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// Of the same name, with a schema that Tenon did not write.
fn karpenters(mut crd: Value) -> Value {
    *schema(&mut crd) = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    crd
}

#[tokio::test]
async fn every_documented_step_leaves_karpenters_crds_alone_and_brings_tenons_up_to_date() {
    let (_slot, plane) = (cluster_slot().await, ControlPlane::start().await.unwrap());
    let steps = documented_steps();
    assert!(steps.iter().any(|step| step.contains("--provider aws")), "{steps:?}");
    let (theirs, own): (Vec<_>, Vec<_>) = [manifests::crds(), manifests::ec2_crds()]
        .concat()
        .into_iter()
        .partition(|crd| [NODE_POOLS, "ec2nodeclasses.karpenter.k8s.aws"].contains(&name(crd)));

    // As Helm 3, Helm 4 and kubectl install them. The other three are missing.
    let ways = ["create --field-manager=helm", "apply --server-side --field-manager=helm", "apply"];
    for (mut older, way) in own.iter().cloned().zip(ways) {
        schema(&mut older)["properties"]["spec"] = json!({"type": "object"});
        let arguments = way.split(' ').chain(["--validate=false", "--filename=-"]).collect_vec();
        plane.kubectl(&arguments, &older.to_string()).await.unwrap();
    }
    // One was Tenon's before a hand-back.
    plane.apply(&theirs[0].to_string()).await.unwrap();
    plane.apply(&theirs.iter().cloned().map(karpenters).join("\n")).await.unwrap();

    for step in &steps {
        run(&plane, step).await;
        for crd in &theirs {
            assert_eq!(schema(&mut stored(&plane, name(crd)).await), schema(&mut karpenters(crd.clone())), "{step}");
        }
    }
    // The API server does not tell 100 from 100.0, and nor does this type.
    let read = |mut crd: Value| serde_json::from_value::<JSONSchemaProps>(schema(&mut crd).take()).unwrap();
    for crd in own {
        assert_eq!(read(stored(&plane, name(&crd)).await), read(crd));
    }

    // With nothing to write, the steps still succeed.
    plane.apply(&manifests::crds().into_iter().map(karpenters).join("\n")).await.unwrap();
    for step in &steps {
        run(&plane, step).await;
    }
}
