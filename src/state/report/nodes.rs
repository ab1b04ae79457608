//! Why a node exists, and why it is not removed.

use jiff::Timestamp;

use crate::api::keys::PURPOSE;
use crate::api::report::Explanation;
use crate::model::{Claim, Condition, DisruptionReason, HostId, Node, Pool};
use crate::plan::disrupt::{self, BUDGET_IS_SPENT, Cause};
use crate::state::{Cluster, Journal, Machine, Repair, State};

impl State {
    /// Takes the name of a node or of a claim.
    pub fn explain_node(&self, name: &str, now: Timestamp) -> Option<Explanation> {
        let cluster = self.copy();
        let by_claim = || cluster.claims().find(|it| it.id.name == name).map(|it| HostId::Claim(it.id.clone()));
        let asset = cluster.asset(&cluster.board.host_of(name).cloned().or_else(by_claim)?)?;
        let (origin, reason) = match asset.claim.as_ref().and_then(|claim| cluster.machine(&claim.id)) {
            Some(machine) => (origin(&machine.claim), cluster.why_it_stays(&machine, &self.journal(), now)),
            None if cluster.orphan(name).is_some() => {
                ("its claim is gone".into(), "it goes with its instance, or when it is deleted".into())
            }
            None => ("it has no claim, so it is not Tenon's".into(), "Tenon removes only its own nodes".into()),
        };
        let state = format!("{:?}", asset.state());
        Some(Explanation { object: format!("Node/{name}"), state, origin: Some(origin), reason })
    }
}

fn origin(claim: &Claim) -> String {
    let (name, time) = (&claim.id, format!("{:.0}", claim.created_at));
    let kind = claim.offering().map(|offering| format!(" ({offering})")).unwrap_or_default();
    match (&claim.pool, claim.template.annotations.get(PURPOSE)) {
        (Some(pool), Some(purpose)) => format!("pool {pool} made claim {name}{kind} at {time} for {purpose}"),
        (Some(pool), None) => format!("another autoscaler made claim {name}{kind} in pool {pool} at {time}"),
        (None, _) => format!("somebody asked for it with claim {name}{kind} at {time}"),
    }
}

/// What the first unfinished one of these stages waits for.
fn waiting_for<'a>(stages: impl IntoIterator<Item = &'a Condition>, otherwise: &str) -> Option<String> {
    stages.into_iter().find_map(|stage| match stage {
        Condition::Done(_) => None,
        Condition::Waiting { message, .. } => Some(message.clone()),
        Condition::Unknown => Some(otherwise.to_owned()),
    })
}

/// `None` once the node works.
pub(super) fn start_up(claim: &Claim) -> Option<String> {
    let status = &claim.status;
    waiting_for([&status.launched], "the provider has not answered yet")
        .or_else(|| waiting_for([&status.registered, &status.initialized], "the node is not ready yet"))
}

impl Cluster {
    fn why_it_stays(&self, machine: &Machine, journal: &Journal, now: Timestamp) -> String {
        let Machine { claim, node, pool, .. } = machine;
        if claim.deleted_at.is_some() {
            let wait = waiting_for([&claim.status.drained, &claim.status.volumes_detached], "its drain is under way");
            return format!("it is being removed: {}", wait.as_deref().unwrap_or("its instance is terminating"));
        }
        if let Some(wait) = start_up(claim) {
            return format!("it is still starting: {wait}");
        }
        if let Some((_, summary)) = self.move_of(&claim.id) {
            return format!("it goes once its pods' new room is ready: {summary}");
        }
        match (node, pool) {
            (None, _) => "its node is gone, and the claim follows when its instance does".to_owned(),
            (_, None) => "its claim belongs to no valid pool, so it stays until that claim is deleted".to_owned(),
            (Some(node), Some(pool)) => {
                self.standstill().unwrap_or_else(|| self.by_policy(machine, node, pool, journal, now))
            }
        }
    }

    fn by_policy(&self, machine: &Machine, node: &Node, pool: &Pool, journal: &Journal, now: Timestamp) -> String {
        let (claim, outdated) = (&machine.claim, self.outdated(machine, now));
        let searched = journal.stays.get(&pool.id).and_then(|stays| stays.get(&claim.id));
        let searched = searched.map_or("no search has looked at it yet", String::as_str);
        let consolidates = pool.disruption.consolidation.is_some();
        let cause = outdated.unwrap_or(if consolidates { Cause::Underutilized } else { Cause::Empty });
        let is_in_use = self.board.is_in_use(&HostId::Claim(claim.id.clone()));

        if let Repair::Withheld(why) = self.repair(machine, now) {
            why
        } else if let Some(why) = self.why_kept_unhealthy(machine, now) {
            why
        } else if let Some(objection) = disrupt::objection(claim, node, self.pods_on(&node.name), cause, now) {
            objection
        } else if outdated == Some(Cause::Unhealthy) {
            format!("it is unhealthy and is to be replaced, but {searched}")
        } else if outdated.is_some() {
            format!("it has {} and is to be replaced, but {searched}", cause.as_str().to_lowercase())
        } else if let Some(replicas) = pool.replicas {
            format!("pool {} keeps {replicas} node(s), whatever runs on them", pool.id)
        } else if is_in_use && consolidates {
            searched.to_owned()
        } else if is_in_use {
            format!("it is in use, and pool {} does not consolidate", pool.id)
        } else {
            self.why_empty(node, pool, now)
        }
    }

    fn why_empty(&self, node: &Node, pool: &Pool, now: Timestamp) -> String {
        let Some(ttl) = pool.empty_ttl else { return format!("it is empty, but pool {} keeps empty nodes", pool.id) };
        match node.empty_since.unwrap_or(now).checked_add(ttl) {
            Ok(due) if due > now => format!("it is empty, and goes at {due:.0} if no pod comes"),
            _ if self.allowance(pool, DisruptionReason::Empty, now) == 0 => {
                format!("it is empty, but {BUDGET_IS_SPENT}")
            }
            _ => format!("it is empty, and goes after {ttl:#} of that"),
        }
    }
}
