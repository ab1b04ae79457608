//! AKSNodeClasses, as KAITO uses them in its `karpenter` mode.

use serde_json::json;

use super::stage::Stage;
use crate::azure::SignIn;
use crate::support::NodeExt;
use crate::support::manifest::{object, pod};

#[tokio::test]
async fn a_class_turns_ready_shapes_its_pools_and_replaces_them_when_edited() {
    let mut stage = Stage::new().await;
    let crd = tenon::api::manifests::aks_crds().remove(0).to_string();
    stage.world.control_plane().apply(&crd).await.unwrap();
    stage.world.kubectl(&["wait", "--for=condition=Established", "crd/aksnodeclasses.karpenter.azure.com"]).await;
    let class = |name, spec| object("karpenter.azure.com/v1beta1", "AKSNodeClass", name).spec(spec);
    let kaitos = |gib| class("kaito", json!({"imageFamily": "Ubuntu2204", "osDiskSizeGB": gib, "tags": {"a/b": "c"}}));
    let template = json!({
        "nodeClassRef": {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "kaito"},
        "requirements": [{"key": "karpenter.azure.com/placement-scope", "operator": "In", "values": ["regional"]}],
    });
    let pool = object("karpenter.sh/v1", "NodePool", "gpu").spec(json!({"template": {"spec": template}}));
    stage.world.apply([kaitos(300), class("tuned", json!({"kubelet": {"podPidsLimit": 1}})), pool]).await;
    stage.start_tenon(SignIn::WorkloadIdentity).await;

    stage.world.kubectl(&["wait", "--for=condition=Ready", "aksnodeclass/kaito"]).await;
    let refused = stage.world.condition("aksnodeclasses", "tuned", "Ready", "NotUsable").await;
    assert_eq!(refused["message"], "Tenon cannot honour kubelet");

    stage.world.apply([pod("web", "1")]).await;
    let node = stage.host_of("web").await;
    let made = stage.azure.pool(node.label("agentpool").unwrap()).unwrap();
    let found = [&made["osSKU"], &made["osDiskSizeGB"], &made["tags"]["a_b"], &made["availabilityZones"]];
    assert_eq!(json!(found), json!(["Ubuntu2204", 300, "c", null]));

    stage.world.apply([kaitos(400)]).await;
    let claim = made["tags"]["tenon.sh_claim"].as_str().unwrap();
    stage.world.condition("nodeclaims", claim, "Drifted", "NodeClassDrift").await;
}
