//! Corrects the pool-name label that the webhook put on a pod, once the pod has come to run in another pool or in none.
//! People bill by that label.

use jiff::SignedDuration;

use super::computation::Work;
use super::{Computed, Flow, Pass, Requeue, Write};
use crate::api::pool;
use crate::model::{LabelSource, Name, Pod};
use crate::store::Store;

/// Finding the pods walks the whole cluster, and one walk serves a burst.
const PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// So that the writes hold up no launch for long.
const PODS_AT_ONCE: usize = 100;

/// Each pool-name label, with the value that it should have or else `None`.
pub type PoolLabels = Vec<(&'static str, Option<Name>)>;

pub(super) fn decide(pass: &mut Pass) -> Flow {
    let Some(Computed::PodLabels(mut pods)) = pass.take_computed() else { return pass.compute(Work::PodLabels) };
    let has_more = pods.len() > PODS_AT_ONCE;
    // Pods whose correction an admission policy refuses must not always be the first.
    pass.memory.rng.shuffle(&mut pods);
    for (pod, labels) in pods.into_iter().take(PODS_AT_ONCE) {
        pass.independently(|pass| pass.write(Write::LabelPod(pod, labels)));
    }
    Ok(if has_more { pass.after(PAUSE) } else { Requeue { not_before: Some(pass.now + PAUSE), at_latest: None } })
}

pub(super) fn mislabelled(store: &Store) -> Vec<(Pod, PoolLabels)> {
    store.pods.all().filter_map(|pod| correction(store, pod).map(|labels| (Pod::clone(pod), labels))).collect()
}

/// `None` if the pod's labels are right, are not Tenon's to change, or its node is not known.
pub fn correction(store: &Store, pod: &Pod) -> Option<PoolLabels> {
    let node = store.fleet.node(pod.node().filter(|_| pod.has_pool_label_from_tenon && pod.deleted_at.is_none())?)?;
    // A node gets its claim's labels only as it registers.
    let labels = store.fleet.claim_of(node).map_or(&*node.labels, |claim| &claim.template.labels);
    let is_false = pool::name_labels().any(|key| pod.label(key).is_some_and(|name| labels.label(key) != Some(name)));
    is_false.then(|| pool::name_labels().map(|key| (key, labels.get(key).cloned())).collect())
}
