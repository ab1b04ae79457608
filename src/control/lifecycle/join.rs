//! From an instance to a working node: registration, initialization, and keeping the node's labels.

use itertools::chain;
use jiff::{SignedDuration, Timestamp};
use tracing::info;

use super::{Next, Tender, set_waiting};
use crate::api::node_edit;
use crate::model::{Claim, Condition, Labels, Name, Node, keys};

const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// The provider's work puts that off, until this long after it was last seen at work, and up to a limit.
const AFTER_PENDING: SignedDuration = SignedDuration::from_mins(5);
const PENDING_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);

impl Tender {
    pub(super) async fn await_node(&self, claim: &Claim) -> anyhow::Result<Next> {
        if let Some(successor) = self.context.successor(claim) {
            return self.move_to(claim, &successor).await.map(|()| Next::OnChange);
        }
        self.save(claim, |_| {}).await?;
        let Some(name) = claim.status.node_name.as_ref().filter(|_| claim.status.registered.is_done()) else {
            return self.time_registration(claim).await;
        };
        let live = self.context.kube.call_opt(self.context.kube.nodes().get(name)).await?;
        let provider_id = live.and_then(|node| node.spec?.provider_id);
        if provider_id.as_deref() != claim.status.provider_id.as_deref() {
            self.context.remove(claim, "its node is gone").await?;
        }
        Ok(Next::OnChange)
    }

    pub(super) async fn time_registration(&self, claim: &Claim) -> anyhow::Result<Next> {
        let launched_at = claim.status.launched.done_at().unwrap_or_else(Timestamp::now);
        let timeout = registration_timeout(self.pending_at.map(|at| at.duration_since(launched_at)));
        let deadline = launched_at + timeout;
        if Timestamp::now() >= deadline {
            let why = format!("its node did not register within {}m", timeout.as_mins());
            let machine = self.context.state.lock().machine(&claim.id);
            machine.inspect(|machine| self.context.note_futile(machine, &why));
            self.context.remove(claim, &why).await?;
            claim.pool.iter().for_each(|pool| self.context.state.lock().setbacks.note_registration(pool, false));
        }
        Ok(Next::by(deadline))
    }

    pub(super) async fn join(&self, claim: &Claim, node: &Node) -> anyhow::Result<Next> {
        let kube = &self.context.kube;
        let is_unregistered = node.taints.iter().any(|taint| taint.key == keys::UNREGISTERED_TAINT);
        if !claim.status.registered.is_done() && (is_unregistered || !node.labels.contains_key(keys::REGISTERED)) {
            // The rest waits for the echo, which shows the startup taints that this may add.
            kube.edit_node(node, |node| node_edit::register(node, claim)).await?;
            return Ok(Next::OnChange);
        }
        let obstacle = obstacle(claim, node);
        if obstacle.is_none() {
            kube.edit_node(node, |node| node_edit::set_labels(node, &stage_labels(&[keys::INITIALIZED]))).await?;
        } else {
            self.restore_marks(claim, node).await?;
        }
        self.save(claim, |claim| {
            let now = Timestamp::now();
            claim.status.registered = Condition::Done(claim.status.registered.done_at().unwrap_or(now));
            match &obstacle {
                Some((reason, message)) => set_waiting(&mut claim.status.initialized, reason, message),
                None => claim.status.initialized = Condition::Done(now),
            }
            copy_status(claim, node);
        })
        .await?;
        if obstacle.is_none() {
            info!(claim = %claim.id, node = %node.name, "initialized");
            if let Some(pool) = &claim.pool {
                self.context.state.lock().setbacks.note_success(pool);
            }
        }
        Ok(Next::OnChange)
    }

    /// Puts back the labels and the finalizer, if someone took them off.
    pub(super) async fn restore_marks(&self, claim: &Claim, node: &Node) -> anyhow::Result<()> {
        let stages = [keys::REGISTERED, keys::INITIALIZED];
        let passed = &stages[..1 + usize::from(claim.status.initialized.is_done())];
        let is_lost = |(key, value): &(Name, Name)| {
            node.labels.get(key).is_none_or(|held| held != value && !keys::is_kept_by_kubernetes(key))
        };
        let lost: Labels = chain(claim.template.labels.clone(), stage_labels(passed)).filter(is_lost).collect();
        let instance_id =
            claim.instance_id.as_ref().filter(|id| !node.finalized || node.instance_id.as_ref() != Some(id));
        if lost.is_empty() && instance_id.is_none() {
            return Ok(());
        }
        let restore = |node: &mut _| {
            node_edit::set_labels(node, &lost);
            if let Some(id) = instance_id {
                node_edit::take_charge(node, id);
            }
        };
        self.context.kube.edit_node(node, restore).await
    }
}

pub(super) fn copy_status(claim: &mut Claim, node: &Node) {
    claim.status.node_name = Some(node.name.clone());
    if node.allocatable.iter().next().is_some() {
        claim.status.capacity = node.capacity.clone();
        claim.status.allocatable = node.allocatable.clone();
    }
}

fn stage_labels(keys: &[&str]) -> Labels {
    keys.iter().map(|key| ((*key).into(), "true".into())).collect()
}

fn registration_timeout(pending_for: Option<SignedDuration>) -> SignedDuration {
    (pending_for.unwrap_or_default() + AFTER_PENDING).clamp(REGISTRATION_TIMEOUT, PENDING_TIMEOUT)
}

/// What keeps the node from counting as initialized: a condition's reason and message.
fn obstacle(claim: &Claim, node: &Node) -> Option<(&'static str, String)> {
    let is_startup = |taint: &&_| claim.template.startup_taints.iter().any(|startup| startup.is_same(taint));
    let is_missing = |name: &&str| *name != keys::STORAGE && node.allocatable.get(name) == 0;
    if !node.ready {
        Some(("NodeNotReady", "the node is not Ready".to_owned()))
    } else if let Some(taint) = node.taints.iter().find(is_startup) {
        Some(("StartupTaintsExist", format!("the node still has startup taint {taint}")))
    } else if let Some(taint) = node.taints.iter().find(|taint| taint.is_transient()) {
        Some(("KnownEphemeralTaintsExist", format!("the node still has taint {taint}")))
    } else {
        let missing = claim.requests.iter().map(|(name, _)| name).find(is_missing)?;
        Some(("ResourceNotRegistered", format!("the node does not advertise {missing} yet")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_instance_still_has_time_for_its_node() {
        for (pending_for, timeout) in [(None, 15), (Some(2), 15), (Some(16), 21), (Some(29), 30)] {
            assert_eq!(registration_timeout(pending_for.map(SignedDuration::from_mins)).as_mins(), timeout);
        }
    }
}
