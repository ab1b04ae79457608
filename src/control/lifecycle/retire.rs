//! The ways in which a node's life ends, short of somebody deleting it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tracing::info;

use super::join::copy_status;
use super::{Next, Tender};
use crate::api::node_edit;
use crate::control::events::STAYING;
use crate::model::{Claim, Condition, Name, Node, Pod, TrueCondition};
use crate::plan::disrupt::{self, Cause};
use crate::state::{Futility, Machine, Repair};

/// Time for the scheduler to see the node closed, and for a binding that was under way to land.
const SETTLE: Duration = Duration::from_millis(250);
const REPAIR_POLL: Duration = Duration::from_secs(5);
/// How stale the stored time of the last pod event may be.
const POD_EVENT_PRECISION: SignedDuration = SignedDuration::from_secs(10);

impl Tender {
    /// Removes a node that has never been of use, which takes no move. `None` if the claim has been removed.
    pub(super) async fn end_if_useless(&self, machine: &Machine) -> anyhow::Result<Option<Next>> {
        let (claim, now) = (&machine.claim, Timestamp::now());
        let is_booting = !claim.status.initialized.is_done();
        let (repair, expiry, futility, is_kept) = {
            let mut cluster = self.context.state.lock();
            let futility = cluster.take_futility(&claim.id);
            let is_kept = cluster.why_kept_unhealthy(machine, now).is_some();
            if futility.is_none() && (is_kept || !is_booting) {
                return Ok(Some(Next::OnChange));
            }
            let is_replaceable =
                || machine.pool.as_ref().is_some_and(|it| cluster.why_irreplaceable(it, now).is_none());
            let expiry = machine.forced_expiry().filter(|at| *at > now || is_replaceable());
            (cluster.repair(machine, now), expiry, futility, is_kept)
        };
        let why = if let Some(Futility::Node(why)) = futility {
            self.context.note_futile(machine, &why);
            why
        } else if let Some(Futility::Pods(shapes)) = futility {
            let why = "the scheduler put none of the planned pods on its node";
            self.context.state.lock().setbacks.shun(shapes, claim.created_at, now);
            let note = format!("a launch was futile: {why}; such pods get no node for a while");
            if let Some(pool) = &machine.pool {
                self.context.events.warn(&**pool, "FutileLaunch", &note);
            }
            why.to_owned()
        } else if expiry.is_some_and(|at| at <= now) {
            self.save(claim, |claim| set_finding(&mut claim.status.disrupted, Some(Cause::Expired.as_str().into())))
                .await?;
            self.context.state.metrics.count_disrupted(claim, Cause::Expired);
            "it has expired".to_owned()
        } else if repair == Repair::Due {
            if let Condition::Waiting { message, .. } = &claim.status.initialized {
                self.context.note_futile(machine, message);
            }
            // Pods on a node that does not work cannot stop in good order, so the drain does not wait for them.
            self.save(claim, |claim| claim.drain_deadline = Some(now)).await?;
            "its node has been unhealthy for too long".to_owned()
        } else {
            return Ok(Some(expiry.map_or(Next::OnChange, Next::by)));
        };
        // The pool has backed off all the same, or it would launch one such node after another.
        if is_kept {
            return Ok(Some(Next::OnChange));
        }
        self.context.remove(claim, &why).await.map(|()| None)
    }

    /// Says what keeps an unhealthy or expired node, and tells the disruption loop when a repair falls due.
    pub(super) fn report_health(&mut self, machine: &Machine) -> Next {
        let (claim, events, now) = (&*machine.claim, &self.context.events, Timestamp::now());
        let Some(node) = machine.node.as_deref() else { return Next::OnChange };
        let (repair, is_dead) = {
            let mut cluster = self.context.state.lock();
            let repair = cluster.repair(machine, now);
            if !std::mem::replace(&mut self.is_repair_due, repair == Repair::Due) && self.is_repair_due {
                cluster.reconsider_disruption();
            }
            (repair, cluster.is_dead(&claim.id, now))
        };
        if is_dead {
            events.warn(node, "Unhealthy", "it has been unready for too long to count as capacity");
        }
        if machine.pool.is_none() && machine.forced_expiry().is_some_and(|at| at <= now) {
            events.tell(
                node,
                STAYING,
                "it has expired, but its claim belongs to no valid pool, so nothing would replace it",
            );
        }
        match repair {
            Repair::NotNeeded => Next::OnChange,
            Repair::DueAt(at) => Next::by(at),
            // What withholds a repair changes on other objects, which gives this node no signal.
            Repair::Due => Next::Within(REPAIR_POLL),
            Repair::Withheld(why) => {
                events.warn(claim, "RepairWithheld", &why);
                events.warn(node, "RepairWithheld", &why);
                Next::Within(REPAIR_POLL)
            }
        }
    }

    /// Writes the claim's conditions, and returns when time alone will next change one.
    pub(super) async fn record_findings(&self, machine: &Machine, node: &Node) -> anyhow::Result<Next> {
        let now = Timestamp::now();
        let (drift, chosen) = {
            let cluster = self.context.state.lock();
            (cluster.drift(machine, now), cluster.move_of(&machine.claim.id).map(|(cause, _)| cause))
        };
        let after = machine.pool.as_ref().and_then(|pool| pool.disruption.consolidation).map(|it| it.after);
        let consolidatable_at =
            machine.quiet_since().zip(after).and_then(|(since, after)| since.checked_add(after).ok());
        let reached = |at: Option<Timestamp>| at.is_some_and(|at| at <= now).then(Name::default);
        self.save(&machine.claim, |claim| {
            let status = &mut claim.status;
            set_finding(&mut status.drifted, drift);
            set_finding(&mut status.disrupted, chosen.map(|cause| cause.as_str().into()));
            set_finding(&mut status.expired, reached(machine.expiry()));
            set_finding(&mut status.consolidatable, reached(consolidatable_at));
            let is_stale = |changed: &Timestamp| {
                status.last_pod_event.is_none_or(|it| changed.duration_since(it) > POD_EVENT_PRECISION)
            };
            if let Some(changed) =
                machine.pods_changed_at.filter(is_stale).filter(|_| after.is_some_and(|it| it.is_positive()))
            {
                status.last_pod_event = Some(changed);
            }
            let in_seconds = |time: Option<Timestamp>| time.map(Timestamp::as_second);
            if in_seconds(self.empty_since) != in_seconds(status.empty_since) {
                status.empty_since = self.empty_since;
            }
            copy_status(claim, node);
        })
        .await?;
        let coming = [machine.expiry(), consolidatable_at].into_iter().flatten().filter(|at| *at > now);
        Ok(coming.min().map_or(Next::OnChange, Next::by))
    }

    /// Removes the node if a move has released it. Returns whether one had.
    pub(super) async fn follow_move(&self, claim: &Claim, node: &Node) -> anyhow::Result<bool> {
        let released = {
            let cluster = self.context.state.lock();
            cluster
                .move_of(&claim.id)
                .filter(|_| cluster.is_released(&claim.id))
                .map(|(cause, why)| (cause, why.to_owned()))
        };
        let Some((cause, why)) = released else { return Ok(false) };
        // The drain is paced by this mark, also after a restart.
        self.save(claim, |claim| set_finding(&mut claim.status.disrupted, Some(cause.as_str().into()))).await?;
        let objection =
            |node: &Node, pods: &[Pod]| disrupt::objection(claim, node, pods.iter(), cause, Timestamp::now());
        if self.remove_unless(objection, claim, node, &why).await? {
            self.context.state.metrics.count_disrupted(claim, cause);
        }
        Ok(true)
    }

    /// Closes the node, and only then looks at it for the last time: a pod may have come since it was chosen.
    /// Returns whether it was removed.
    pub(super) async fn remove_unless(
        &self,
        objection: impl Fn(&Node, &[Pod]) -> Option<String>,
        claim: &Claim,
        node: &Node,
        why: &str,
    ) -> anyhow::Result<bool> {
        let (kube, taint) = (&self.context.kube, claim.template.termination.taint.as_ref());
        kube.edit_node(node, |node| node_edit::retire(node, taint)).await?;
        tokio::time::sleep(SETTLE).await;
        let pods = kube.live_pods_on(node).await?;
        let (latest, is_released) = {
            let cluster = self.context.state.lock();
            (cluster.node_at(&self.host).cloned(), cluster.is_released(&claim.id))
        };
        match objection(latest.as_deref().unwrap_or(node), &pods) {
            None if is_released => return self.context.remove(claim, why).await.map(|()| true),
            None => {}
            Some(objection) => {
                info!(claim = %claim.id, "not removing after all: {objection}");
                self.context.events.tell(node, STAYING, &objection);
            }
        }
        self.context.state.lock().spare(&claim.id);
        kube.edit_node(node, |node| node_edit::reinstate(node, taint)).await?;
        // Lets the watch catch up with what the last look saw.
        tokio::time::sleep(SETTLE).await;
        Ok(false)
    }
}

/// Keeps the time at which the finding was first made.
fn set_finding(finding: &mut Option<TrueCondition>, reason: Option<Name>) {
    let is_same = |held: &TrueCondition, reason: &Name| reason.is_empty() || held.reason == *reason;
    *finding = reason.map(|reason| {
        finding
            .take()
            .filter(|held| is_same(held, &reason))
            .unwrap_or(TrueCondition { since: Timestamp::now(), reason })
    });
}
