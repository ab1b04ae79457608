//! Records the pods and nodes of a case as they change, for the referee.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::referee::{History, version};
use crate::support::{PodExt, World};

type Versions = Arc<Mutex<Vec<Value>>>;

pub struct Recorder {
    pods: Versions,
    /// How many of those were there from the start.
    listed_pods: usize,
    nodes: Versions,
    _watches: JoinSet<()>,
}

impl Recorder {
    pub async fn start(world: &World) -> Self {
        let mut watches = JoinSet::new();
        let (nodes, pods) = (record::<Node>(world, &mut watches).await, record::<Pod>(world, &mut watches).await);
        let listed_pods = pods.0;
        Self { pods: pods.1, listed_pods, nodes: nodes.1, _watches: watches }
    }

    /// Waits until the watches have shown all the bindings and nodes that there are now.
    pub async fn finish(self, world: &World) -> History {
        let pods = world.list::<Pod>().await.into_iter().filter(|pod| pod.node().is_some()).map(|it| json!(it));
        for (objects, seen) in [(pods.collect_vec(), &self.pods), (world.stored("nodes").await, &self.nodes)] {
            let newest = objects.iter().map(version).max();
            world.eventually("the watch has caught up", async || seen.lock().iter().map(version).max() >= newest).await;
        }
        let pods =
            self.pods.lock().clone().into_iter().enumerate().filter(|(_, it)| it["spec"]["nodeName"].is_string());
        let (placed, bindings) =
            pods.unique_by(|(_, pod)| pod["metadata"]["uid"].to_string()).partition_map(|(at, pod)| {
                if at < self.listed_pods { itertools::Either::Left(pod) } else { itertools::Either::Right(pod) }
            });
        let zone = |volume: &PersistentVolume| {
            let terms = &json!(volume.spec)["nodeAffinity"]["required"]["nodeSelectorTerms"];
            terms[0]["matchExpressions"][0]["values"][0].as_str().unwrap().to_owned()
        };
        let volume_zones = world.list::<PersistentVolume>().await.iter().map(|it| (it.name_any(), zone(it))).collect();
        History {
            placed,
            bindings,
            nodes: self.nodes.lock().iter().cloned().sorted_by_key(version).collect(),
            volume_zones,
        }
    }
}

/// Returns how many objects were listed, and those with every version that has come since.
async fn record<K>(world: &World, watches: &mut JoinSet<()>) -> (usize, Versions)
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
{
    let api = Api::<K>::all(world.client());
    let list = api.list(&ListParams::default()).await.unwrap();
    let versions = Arc::new(Mutex::new(list.iter().map(|it| json!(it)).collect_vec()));
    let events = api.watch(&WatchParams::default(), &list.metadata.resource_version.unwrap()).await.unwrap();
    let recorded = versions.clone();
    watches.spawn(async move {
        let mut events = pin!(events);
        while let Some(event) = events.try_next().await.unwrap() {
            if let WatchEvent::Added(object) | WatchEvent::Modified(object) = event {
                recorded.lock().push(json!(object));
            }
        }
    });
    (list.items.len(), versions)
}
