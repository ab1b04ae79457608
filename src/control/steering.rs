//! What replicas do for steering: end reservations, wake refused pods, and tell one another who has called and who leads.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::retry::Retry;
use super::tick::until_tick;
use super::{Context, Endpoint};
use crate::api::keys::{EXTENDER_CALLS, LEADER, WOKEN};
use crate::api::lease::{Leader, STEERING};
use crate::cluster::Cluster;
use crate::decide::{Subject, View};
use crate::model::{HostId, PodRef, ShapeKey};
use crate::reserve::Notice;
use crate::state::off_thread;

const EVERY: Duration = Duration::from_millis(500);

/// Tells the cluster that time has passed, and says what has become of reservations.
pub(super) async fn tick(context: Arc<Context>) {
    loop {
        tokio::time::sleep(until_tick(EVERY)).await;
        context.state.change(Cluster::tick).into_iter().for_each(|notice| report(&context, notice));
    }
}

fn report(Context { state, events, .. }: &Context, notice: Notice) {
    let event = |host: &HostId, reason, note: &str| {
        if let Some(node) = state.read(|cluster| cluster.view().store.fleet.node_at(host).cloned()) {
            events.warn(&Subject::Node(node), reason, note);
        }
    };
    match notice {
        Notice::Changed(_) => {}
        Notice::Expired(host, slots) => {
            let slots: u32 = slots.iter().map(|slots| slots.count).sum();
            let note = format!("the scheduler left {slots} reserved slots unused; their pods are planned elsewhere");
            info!(%host, "{note}");
            event(&host, "ReservationExpired", &note);
            state.metrics.expired_slots.inc_by(slots.into());
        }
        Notice::Blocked(host, taint) => {
            let note = format!(
                "taint {taint} keeps the planned pods away; if new nodes start with it, list it in the pool's startupTaints"
            );
            warn!(%host, "{note}");
            event(&host, "UndeclaredTaint", &note);
        }
    }
}

pub(super) async fn wake_and_share(context: Arc<Context>) {
    let (mut waking, mut sharing) = (Retry::default(), Retry::default());
    let wake = async {
        loop {
            waking.pace("wake a pod", wake_pods(&context).await, until_tick(EVERY)).await;
        }
    };
    let share = async {
        loop {
            sharing.pace("tell other replicas of extender calls", share_calls(&context).await, until_tick(EVERY)).await;
        }
    };
    tokio::join!(wake, share);
}

/// The scheduler would not retry a refused pod for five minutes, unless the pod or a node changes.
async fn wake_pods(context: &Context) -> anyhow::Result<()> {
    let now = Timestamp::now();
    let view = context.state.read(|it| it.view().extender.refusals.has_unwoken_pods().then(|| it.view().clone()));
    let Some(View { store, reservations, extender, .. }) = view else { return Ok(()) };
    let pods = off_thread(move || extender.pods_to_wake(&reservations, &store.namespaces, now)).await;
    let patch = Patch::Merge(json!({"metadata": {"annotations": {WOKEN: now}}}));
    let wake = async |(shape, pod): (ShapeKey, PodRef)| {
        context.state.change(|cluster, _| cluster.note_woken(shape, &pod));
        let pods = Api::<Pod>::namespaced(context.kube.client.clone(), &pod.namespace);
        context.kube.call_opt(pods.patch_metadata(&pod.name, &PatchParams::default(), &patch)).await?;
        anyhow::Ok(())
    };
    // Each pod is woken once, so one failure must not cut the others short.
    join_all(pods.into_iter().map(wake)).await.into_iter().collect()
}

async fn share_calls(context: &Context) -> anyhow::Result<()> {
    let calls = context.state.read(|cluster| cluster.view().extender.detection.to_share(Timestamp::now()));
    let Some(calls) = calls else { return Ok(()) };
    annotate_lease(context, "tenon", EXTENDER_CALLS, json!(calls)).await
}

/// Tells the other replicas where to pass bindings, for as long as this one leads.
pub(super) async fn advertise(context: Arc<Context>) {
    let mut retry = Retry::default();
    loop {
        retry.pace("tell other replicas who leads", advertise_if_changed(&context).await, until_tick(EVERY)).await;
    }
}

async fn advertise_if_changed(context: &Context) -> anyhow::Result<()> {
    let Endpoint { address, tls } = &context.endpoint;
    let (steered_by, known) =
        context.state.read(|it| (it.steered_by(Timestamp::now()), it.view().store.steering.leader.clone()));
    let Some((steered_by, identity)) = steered_by.zip(tls.get()) else { return Ok(()) };
    let leader = Leader { address: address.to_string(), certificate: identity.fingerprint.clone(), steered_by };
    if known.as_ref() == Some(&leader) {
        return Ok(());
    }
    annotate_lease(context, "tenon-leader", LEADER, json!(leader)).await
}

/// Each annotation needs a field manager of its own, or applying one would remove the other.
async fn annotate_lease(context: &Context, manager: &str, key: &str, value: Value) -> anyhow::Result<()> {
    let metadata = json!({"name": STEERING, "annotations": {key: value.to_string()}});
    let lease = Patch::Apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}));
    let leases = Api::<Lease>::default_namespaced(context.kube.client.clone());
    context.kube.call(leases.patch(STEERING, &PatchParams::apply(manager).force(), &lease)).await?;
    Ok(())
}
