//! Disturbances, writes and reports as lines of the trace.

use itertools::Itertools;
use tenon::decide::{Report, Write};
use tenon::model::Name;

use crate::script::Event;
use crate::world::{Fault, World};

pub fn event(world: &World, event: Event, victim: Option<&Name>) -> String {
    match event {
        Event::Scale { app, replicas } => format!("{} is scaled to {replicas}", world.apps[app].name),
        Event::RollOut { app } => format!("{} is rolled out", world.apps[app].name),
        Event::Begin(
            fault @ (Fault::SlowStart(app)
            | Fault::SlowStop(app)
            | Fault::NeverReady(app)
            | Fault::NoNewPods(app)
            | Fault::FullQuota(app)),
            lasts,
        ) => {
            format!("{fault:?}, which is {}, for {lasts:#}", world.apps[app].name)
        }
        Event::Begin(fault, lasts) => format!("{fault:?} for {lasts:#}"),
        Event::Interrupt | Event::KillNode | Event::FlapNode(_) | Event::DeleteNode => {
            format!("{event:?} {}", victim.cloned().unwrap_or_default())
        }
        _ => format!("{event:?}"),
    }
}

pub fn write(write: &Write) -> Option<String> {
    let on = |pod: &tenon::model::Pod| format!("{} on {}", pod.name, pod.node().cloned().unwrap_or_default());
    Some(match write {
        Write::CreateClaim(claim, _) => {
            format!("creates {} for {}", claim.id, claim.template.annotations[tenon::api::keys::PURPOSE])
        }
        Write::EvictPod(pod) => format!("evicts {}", on(pod)),
        Write::DetachPod(pod) => format!("detaches {}", on(pod)),
        Write::ReattachPod(pod) => format!("reattaches {}", on(pod)),
        Write::DeletePod { pod, .. } => format!("deletes {}", on(pod)),
        Write::DeleteInstance(id) => format!("terminates {id}"),
        _ => return None,
    })
}

pub fn report(report: &Report) -> Vec<String> {
    match report {
        Report::Warning(subject, _, note) | Report::Problem(subject, _, note) => {
            vec![format!("{}: {note}", subject.name())]
        }
        Report::Removing(claim, why) => {
            vec![format!("{} ({}) is removed: {why}", claim.id, claim.instance_id.clone().unwrap_or_default())]
        }
        Report::MoveBegun { claims, summary, .. } => {
            vec![format!("a move of {} begins: {summary}", claims.iter().join(", "))]
        }
        Report::Normal(claim, "Draining", _) => vec![format!("{} is drained", claim.name())],
        Report::MoveCalledOff(_, why) => vec![why.clone()],
        Report::PodsPlanned(summary) => summary
            .unplaced
            .iter()
            .map(|(pods, why)| format!("{} gets no node: {why}", pods.shape.labels["app"]))
            .collect(),
        _ => Vec::new(),
    }
}
