//! Removes a node that has been empty for as long as its pool allows.

use std::time::Duration;

use jiff::Timestamp;

use super::{Next, Tender};
use crate::api::node_edit;
use crate::control::events::STAYING;
use crate::model::{Node, Pod};
use crate::plan::disrupt::{self, Cause};
use crate::state::Machine;

/// How often to ask again while a budget or a protected DaemonSet pod keeps an empty node.
const HELD_POLL: Duration = Duration::from_millis(500);

impl Tender {
    /// Starts, restarts or stops the timer, and shows it on the node.
    pub(super) async fn count_emptiness(&mut self, machine: &Machine, node: &Node) -> anyhow::Result<()> {
        let is_kept = self.context.state.lock().why_kept_unhealthy(machine, Timestamp::now()).is_some();
        let counts = !is_kept
            && machine.pool.as_ref().is_some_and(|pool| pool.empty_ttl.is_some())
            && node.protected_by.is_none();
        let since = (counts && !self.is_in_use()).then(|| {
            let counted = self.empty_since.or(node.empty_since).unwrap_or_else(Timestamp::now);
            machine.pods_changed_at.map_or(counted, |changed| changed.max(counted))
        });
        self.empty_since = since;
        let in_millis = |time: Option<Timestamp>| time.map(Timestamp::as_millisecond);
        if in_millis(since) != in_millis(node.empty_since) {
            self.context.kube.edit_node(node, |node| node_edit::set_empty_since(node, since)).await?;
        }
        Ok(())
    }

    pub(super) async fn reap_if_due(&self, machine: &Machine, node: &Node) -> anyhow::Result<Next> {
        let (claim, now) = (&machine.claim, Timestamp::now());
        let policy = machine.pool.as_ref().and_then(|pool| Some((pool, pool.empty_ttl?)));
        let due = self.empty_since.zip(policy).and_then(|(since, (_, ttl))| since.checked_add(ttl).ok());
        let mut next = due.map_or(Next::OnChange, Next::by);
        if let Some((pool, ttl)) = policy.filter(|_| due.is_some_and(|due| due <= now)) {
            let released = self.context.state.lock().release_empty(machine, pool, now);
            match released {
                Ok(cause) => {
                    let objection = |node: &Node, pods: &[Pod]| {
                        let has_come = pods.iter().any(Pod::is_live_workload) || self.is_in_use();
                        let marks = || disrupt::objection(claim, node, pods.iter(), cause, now);
                        has_come.then(|| "a pod has come to it".to_owned()).or_else(marks)
                    };
                    if self.remove_unless(objection, claim, node, &format!("it has been empty for {ttl:#}")).await? {
                        self.context.state.metrics.count_decision(Cause::Empty, 1, false);
                        self.context.state.metrics.count_disrupted(claim, Cause::Empty);
                    }
                    return Ok(Next::OnChange);
                }
                Err(why) => drop(self.context.events.tell(node, STAYING, &why)),
            }
            next = Next::Within(HELD_POLL);
        }
        // A removal that was cut short, by a restart or an error, is no longer called for.
        let is_cut_short = {
            let cluster = self.context.state.lock();
            cluster.move_of(&claim.id).is_none() && cluster.is_released(&claim.id)
        };
        if is_cut_short {
            self.context.state.lock().spare(&claim.id);
        }
        if node.retiring {
            let taint = claim.template.termination.taint.as_ref();
            self.context.kube.edit_node(node, |node| node_edit::reinstate(node, taint)).await?;
        }
        Ok(next)
    }

    fn is_in_use(&self) -> bool {
        self.context.state.lock().board.is_in_use(&self.host)
    }
}
