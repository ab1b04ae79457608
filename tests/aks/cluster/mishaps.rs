//! Pools that fail late, and people who copy claims or make a pool a system pool.

use serde_json::{Value, json};

use super::kaito;
use super::stage::Stage;
use crate::azure::{Obstacle, SignIn, node_name};
use crate::support::NodeExt;

#[tokio::test]
async fn no_mishap_costs_a_claim_or_somebody_elses_node() {
    let mut stage = Stage::new().await;
    stage.start_tenon(SignIn::WorkloadIdentity).await;
    stage.a_pool_that_fails_with_a_node_gives_way_to_each_other_offering_in_turn().await;
    stage.a_copy_of_a_claim_gets_a_pool_of_its_own().await;
    stage.the_node_of_what_is_now_a_system_pool_outlives_its_claim().await;
}

impl Stage {
    async fn a_pool_that_fails_with_a_node_gives_way_to_each_other_offering_in_turn(&self) {
        let sizes = ["Standard_NC6s_v3", "Standard_NC12s_v3"];
        let obstacles = vec![Obstacle::late(sizes[0], "VMExtensionError")];
        self.azure.adjust(|it| (it.holds_creation, it.obstacles) = (true, obstacles));
        self.world.apply([kaito::node_claim("first", &sizes)]).await;
        self.world.eventually("its pool is being created", async || self.pools_in("Creating") == 1).await;
        self.azure.adjust(|it| it.boot("first", 7));
        self.node("first", 7).await;
        let lists = || self.azure.calls("GET", "/agentPools").len();
        let before = lists();
        self.world.eventually("Tenon has looked at the pool again", async || lists() > before).await;
        self.azure.adjust(|it| it.holds_creation = false);

        self.ready("nodeclaims", "first", "first", 0).await;
        assert_eq!(self.azure.sizes_asked("first"), [sizes[0], sizes[0], sizes[1]]);
    }

    async fn a_copy_of_a_claim_gets_a_pool_of_its_own(&self) {
        let annotations = self.claim("nodeclaims", "first").await["metadata"]["annotations"].take();
        let copy = kaito::node_claim("second", &["Standard_NC12s_v3"]);
        self.world.apply([copy.with(json!({"metadata": {"annotations": annotations}}))]).await;
        self.ready("nodeclaims", "second", "second", 0).await;
        self.ready("nodeclaims", "first", "first", 0).await;
    }

    async fn the_node_of_what_is_now_a_system_pool_outlives_its_claim(&mut self) {
        self.azure.adjust(|it| it.pools.get_mut("second").unwrap()["mode"] = Value::from("System"));
        self.start_tenon(SignIn::WorkloadIdentity).await;
        self.world.delete("nodeclaim", "second").await;
        let is_refused = async || self.world.log().contains("agent pool second was not made for a claim");
        self.world.eventually("Tenon says why it stops", is_refused).await;
        let node = self.world.node(&node_name("second", 0)).await.unwrap();
        assert!(node.metadata.deletion_timestamp.is_none() && !node.is_cordoned(), "{node:?}");
        assert!(self.azure.calls("DELETE", "/second").is_empty());
    }
}
