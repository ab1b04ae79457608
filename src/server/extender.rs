//! The scheduler's calls. A replica whose watches are behind lets everything through.

use axum::response::Response;
use itertools::Itertools;
use jiff::Timestamp;

use super::Shared;
use super::body::{Limited, Rejection, bad_request};
use crate::api::extender::{Args, HostPriority, PreemptionArgs};
use crate::api::pod::PodObject;
use crate::api::{Within, bounded};
use crate::cluster::Cluster;
use crate::model::Pod;
use crate::steer::{self, Verdict};

/// Enough for 5,000 whole nodes, from a scheduler that is not set to send names.
const LIMIT_MIB: usize = 96;
/// A steered pod's shape is kept after the call. A pod whose shape has more JSON than this may go to any node.
const MAX_STEERED_SHAPE_BYTES: usize = 1 << 20;

fn read(server: &Shared, pod: &PodObject) -> Result<Pod, Rejection> {
    let mut pod = pod.to_model().within("Pod").map_err(bad_request)?;
    server.state.config.policy.add_default_spread(&mut pod.shape);
    Ok(pod)
}

pub(super) async fn filter(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    pass_nodes(&server, &body, Cluster::filter)
}

pub(super) async fn select(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    pass_nodes(&server, &body, Cluster::select)
}

fn pass_nodes(
    server: &Shared,
    body: &Limited<LIMIT_MIB>,
    judge: impl for<'a> FnOnce(&mut Cluster, &Pod, Vec<&'a str>, Timestamp) -> Verdict<'a>,
) -> Result<Response, Rejection> {
    let args: Args = body.parse()?;
    let (pod, offered) = (read(server, &args.pod)?, args.node_names());
    let verdict = if bounded::json_len(&**pod.shape) <= MAX_STEERED_SHAPE_BYTES {
        server.state.change(|cluster, now| judge(cluster, &pod, offered, now))
    } else {
        server.state.change(|cluster, now| cluster.note_call(&pod.shape.scheduler, now));
        Verdict::pass(offered)
    };
    let refused = verdict.refused.iter().map(|(node, why)| (*node, why.message()));
    body.answer(&args.filter_result(&verdict.passed, refused))
}

pub(super) async fn prioritize(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    let args: Args = body.parse()?;
    let (pod, offered) = (read(&server, &args.pod)?, args.node_names());
    let scores = server.state.read(|cluster| {
        let view = cluster.view();
        if view.may_steer(Timestamp::now()) {
            steer::prioritize(&view.reservations, &view.config.policy.objective, &pod, &offered)
        } else {
            vec![0; offered.len()]
        }
    });
    let priorities = offered.iter().zip(scores).map(|(host, score)| HostPriority { host, score: score.into() });
    body.answer(&priorities.collect_vec())
}

pub(super) async fn preempt(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    let args: PreemptionArgs = body.parse()?;
    let pod = read(&server, &args.pod)?;
    let is_vetoed = server.state.change(|cluster, now| cluster.vetoes_preemption(&pod, now));
    body.answer(&if is_vetoed { args.veto() } else { args.allow() })
}
