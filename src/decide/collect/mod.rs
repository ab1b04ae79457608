//! Compares the cloud with the cluster, and removes what has lost its counterpart.
//!
//! A list may be stale or wrong, so it only raises a suspicion. The proof is a 404 for the instance, or a live read of
//! the claims.

mod facts;
mod survey;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use itertools::Itertools;
use jiff::SignedDuration;

pub use self::survey::Survey;
use super::backoff::Mishap;
use super::claim::{labelled, save};
use super::computation::Work;
use super::{
    Action, Answer, Computed, Failure, Flow, Inputs, NodeEdit, Pass, Read, Reply, Report, Requeue, Stop, Task, Update,
    Write,
};
use crate::api::GENERATIONS;
use crate::model::timing::{INSTANCE_VISIBLE_AFTER, UNANSWERED_LAUNCH_LIMIT};
use crate::model::{Claim, ClaimId, CopyOnWrite, Generation, HostId, Instance, InstanceState, Labels, Name, Node};
use crate::store::{Event, Store};

const EVERY: SignedDuration = SignedDuration::from_secs(5);
/// A long list is dear to both sides, so the pause grows with it. It stays well within the notice of an interruption.
const PAUSE_PER_CLAIM: SignedDuration = SignedDuration::from_millis(4);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(20);
/// When the provider has news, such as an interruption, the next list comes after this pause.
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
/// A whole cluster is adopted at once, and the writes for its claims must not hold up an interruption.
const MOST_UPDATES: usize = 100;

/// What the leader has learned from the provider's lists.
#[derive(Clone, Debug, Default)]
pub(super) struct Collected {
    /// Why the provider wants a claim's instance replaced.
    pub drift: CopyOnWrite<HashMap<ClaimId, Name>>,
    /// For the claims that name their instance only by provider ID: that instance, if the last list had it.
    pub to_adopt: CopyOnWrite<HashMap<ClaimId, Option<Instance>>>,
    /// The IDs of the instances that Tenon did not launch, and that no claim accounts for.
    unclaimed: Vec<Name>,
    /// What the present pass has asked for proof of.
    suspects: CopyOnWrite<Suspects>,
}

impl Collected {
    pub fn forget(&mut self, id: &ClaimId) {
        self.drift.forget(id);
        self.to_adopt.forget(id);
    }
}

/// Where one list of instances and the cluster disagree.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The claims whose drift at the provider has begun, changed or ended.
    drift: Vec<(ClaimId, Option<Name>)>,
    to_adopt: HashMap<ClaimId, Option<Instance>>,
    failed: Vec<(Arc<Claim>, Instance)>,
    /// Claims that are drained at Tenon's own pace, and whose instances the provider is about to take back.
    interrupted_drains: Vec<Arc<Claim>>,
    /// Claims that lack something which their instances show.
    behind: Vec<(ClaimId, Instance)>,
    unclaimed: Vec<Name>,
    suspects: Suspects,
}

#[derive(Clone, Debug, Default)]
struct Suspects {
    /// Claims whose instance the list lacks, by that instance's ID.
    claims: BTreeMap<Name, Vec<Arc<Claim>>>,
    /// Orphaned nodes whose instance the list lacks, by that instance's ID.
    nodes: BTreeMap<Name, Vec<Arc<Node>>>,
    /// Instances whose claim the Store lacks.
    instances: Vec<Instance>,
}

/// The claims that exist, those that cannot be read included.
#[derive(Debug, Default)]
pub struct ClaimList {
    names: HashSet<Name>,
    pub(super) uids: HashSet<Name>,
    /// The kinds for which the API server answered 404.
    pub unserved: Vec<Generation>,
}

impl ClaimList {
    pub fn add(&mut self, name: &str, uid: &str) {
        self.names.insert(name.into());
        self.uids.insert(uid.into());
    }

    /// An instance that someone else launched, and did not leave to Tenon, needs no claim.
    fn lacks_claim_of(&self, instance: &Instance) -> bool {
        if instance.token.is_empty() {
            instance.inherited && !self.names.contains(&instance.claim)
        } else {
            !self.uids.contains(&instance.token)
        }
    }

    /// A 404 says only that claims of that kind cannot be seen. A pool may have some whose nodes have yet to come.
    fn is_in_doubt(&self, store: &Store) -> bool {
        let has_pool = |generation| store.pools.all().any(|(id, _)| id.generation == generation);
        self.unserved.len() == GENERATIONS.len()
            || self.unserved.iter().any(|it| store.uses_claim_kind(*it) || has_pool(*it))
    }
}

/// One pass lists the instances, compares them with the claims, asks for proof of each suspicion, and acts on that.
pub(super) fn decide(pass: &mut Pass) -> Flow {
    let claims = pass.store.fleet.claims().len().try_into().unwrap_or(i32::MAX);
    let pause = PAUSE_PER_CLAIM.saturating_mul(claims).clamp(EVERY, LONGEST_PAUSE);
    let next = Requeue { not_before: Some(pass.now + SHORTEST_PAUSE), at_latest: Some(pass.now + pause) };
    if pass.answers.iter().any(|answer| matches!(answer, Answer::Instance(..) | Answer::Claims(_))) {
        return act_on_proof(pass).map(|()| next);
    }
    let Some(Computed::Compare(comparison)) = pass.take_computed() else {
        // The cloud is listed first: a claim exists before its instance, so every instance listed has its claim by now.
        let instances = pass.instances().inspect_err(|stop| {
            if matches!(stop, Stop::Failed(_)) {
                pass.memory.collected.to_adopt = CopyOnWrite::default();
            }
        })?;
        return pass.compute(Work::Compare(instances));
    };
    let suspects = act_on_list(pass, comparison);
    let ids = suspects.claims.keys().chain(suspects.nodes.keys()).unique().cloned();
    let reads = ids.map(Read::Instance).chain((!suspects.instances.is_empty()).then_some(Read::Claims)).collect_vec();
    pass.memory.collected.suspects = suspects.into();
    if reads.is_empty() {
        return Ok(next);
    }
    reads.into_iter().for_each(|read| pass.independently(|pass| pass.act(Action::Read(read))));
    Err(Stop::Asked)
}

pub(super) fn compare(inputs: Inputs, instances: &[Instance]) -> Comparison {
    let Inputs { store, memory, now, .. } = inputs;
    let by_id: HashMap<_, _> = instances.iter().map(|instance| (&instance.id, instance)).collect();
    let mut found = Comparison { to_adopt: instances_to_adopt(inputs, instances), ..Comparison::default() };
    // A retryable claim outlives its instance.
    for claim in store.fleet.claims().filter(|claim| !claim.is_retryable()) {
        let Some(id) = &claim.instance_id else { continue };
        let has_had_time =
            claim.status.launched.done_at().is_some_and(|at| now.duration_since(at) >= INSTANCE_VISIBLE_AFTER);
        match by_id.get(id) {
            Some(instance) if claim.deleted_at.is_some() => {
                let is_paced = claim.status.disrupted.is_some() && instance.state == InstanceState::Interrupted;
                found.interrupted_drains.extend(is_paced.then(|| claim.clone()));
            }
            Some(instance) => {
                let drift = facts::drift(claim, instance);
                if found.behind.len() < MOST_UPDATES && facts::is_behind(claim, instance) {
                    found.behind.push((claim.id.clone(), (*instance).clone()));
                }
                if drift.as_ref() != memory.collected.drift.get(&claim.id) {
                    found.drift.push((claim.id.clone(), drift));
                }
                found.failed.extend((!instance.state.is_viable()).then(|| (claim.clone(), (*instance).clone())));
            }
            None if claim.deleted_at.is_none() && has_had_time => {
                found.suspects.claims.entry(id.clone()).or_default().push(claim.clone());
            }
            None => {}
        }
    }
    for node in store.fleet.nodes().filter(|node| !node.deleting && store.fleet.orphan(&node.name).is_some()) {
        if let Some(id) = node.instance_id.as_ref().filter(|id| !by_id.contains_key(id)) {
            found.suspects.nodes.entry(id.clone()).or_default().push(node.clone());
        }
    }
    (found.suspects.instances, found.unclaimed) = instances_without_claim(inputs, instances);
    found
}

/// A whole cluster is adopted at once, and one list serves all its claims.
fn instances_to_adopt(inputs: Inputs, instances: &[Instance]) -> HashMap<ClaimId, Option<Instance>> {
    let claims = inputs.store.fleet.claims().filter(|claim| claim.instance_id.is_none());
    let mut claims = claims.filter_map(|claim| Some((claim, claim.status.provider_id.as_ref()?))).peekable();
    let listed = instances.iter().take_while(|_| claims.peek().is_some());
    let by_provider_id: HashMap<_, _> =
        listed.filter_map(|it| Some((labelled::provider_id(inputs.config, inputs.store, it)?, it))).collect();
    let find = |claim: &Claim, provider_id| {
        // An instance that is known only by its nodes may have none, two, or another by now.
        let by_name =
            || instances.iter().take_while(|_| inputs.config.instance_label.is_some()).find(|it| it.is_for(claim));
        by_provider_id.get(provider_id).copied().or_else(by_name).cloned()
    };
    claims.map(|(claim, provider_id)| (claim.id.clone(), find(claim, provider_id))).collect()
}

/// Those that may be garbage, and the IDs of those that are somebody else's to delete.
fn instances_without_claim(Inputs { store, now, .. }: Inputs, instances: &[Instance]) -> (Vec<Instance>, Vec<Name>) {
    let mut known = ClaimList::default();
    store.fleet.claims().for_each(|claim| known.add(&claim.id.name, &claim.uid));
    let ids: HashSet<_> = store.fleet.claims().filter_map(|claim| claim.instance_id.as_ref()).collect();
    let provider_ids: HashSet<_> = store.fleet.claims().filter_map(|claim| claim.status.provider_id.as_ref()).collect();
    let is_unaccounted = |instance: &&Instance| {
        instance.provider_id.as_ref().is_none_or(|id| !provider_ids.contains(id))
            && !ids.contains(&instance.id)
            && instance.state != InstanceState::Terminating
            && now.duration_since(instance.launched_at) > UNANSWERED_LAUNCH_LIMIT
    };
    let unaccounted = || instances.iter().filter(is_unaccounted);
    let others = unaccounted().filter(|it| it.token.is_empty() && !it.inherited && !known.names.contains(&it.claim));
    let suspects = unaccounted().filter(|instance| known.lacks_claim_of(instance));
    (suspects.cloned().collect(), others.map(|instance| instance.id.clone()).sorted().collect())
}

/// Acts on what needs no further proof, and returns the rest.
fn act_on_list(pass: &mut Pass, found: Comparison) -> Suspects {
    for (id, drift) in found.drift.into_iter().filter(|(id, _)| pass.store.fleet.claim(id).is_some()).collect_vec() {
        if drift.is_some() {
            pass.update(Update::Store(Event::InstanceDrifted(id.clone())));
        }
        match drift {
            Some(reason) => pass.memory.collected.drift.insert(id.clone(), reason),
            None => pass.memory.collected.drift.forget(&id),
        };
        pass.wake(Task::Host(HostId::Claim(id)));
    }
    found.to_adopt.keys().for_each(|id| pass.wake(Task::Host(HostId::Claim(id.clone()))));
    pass.memory.collected.to_adopt = found.to_adopt.into();
    for (claim, instance) in &found.failed {
        remove_claim_of(pass, claim, Some(instance));
    }
    for (id, instance) in &found.behind {
        if let Some(claim) = pass.store.fleet.claim(id).filter(|it| it.instance_id.as_ref() == Some(&instance.id)) {
            pass.independently(|pass| save(pass, claim, |claim| facts::copy(claim, instance)));
        }
    }
    if found.unclaimed != pass.memory.collected.unclaimed {
        pass.memory.collected.unclaimed.clone_from(&found.unclaimed);
        pass.report(Report::UnclaimedInstances(found.unclaimed));
    }
    // The condition is what lets a drain take its time.
    for old in found.interrupted_drains {
        let mut new = Box::new(Claim::clone(&old));
        new.status.disrupted = None;
        pass.independently(|pass| pass.write(Write::UpdateClaim { old, new }));
    }
    found.suspects
}

fn act_on_proof(pass: &mut Pass) -> Flow<()> {
    let (suspects, mut outcome) = (mem::take(&mut pass.memory.collected.suspects), Ok(()));
    for answer in mem::take(pass.answers) {
        outcome = outcome.and(match answer {
            Answer::Instance(id, reply) => {
                reply.map(|instance| act_on_instance(pass, &suspects, &id, instance.as_ref()))
            }
            Answer::Claims(reply) => reply.and_then(|live| remove_orphans(pass, &suspects.instances, &live)),
            _ => Ok(()),
        });
    }
    outcome.map_err(Stop::Failed)
}

fn act_on_instance(pass: &mut Pass, suspects: &Suspects, id: &Name, instance: Option<&Instance>) {
    if instance.is_none_or(|instance| !instance.state.is_viable()) {
        suspects.claims.get(id).into_iter().flatten().for_each(|claim| remove_claim_of(pass, claim, instance));
    }
    for node in suspects.nodes.get(id).into_iter().flatten().filter(|_| instance.is_none()) {
        pass.independently(|pass| {
            pass.report(Report::RemovingOrphanedNode(node.name.clone()));
            pass.write(Write::DeleteNode(node.clone()));
        });
    }
}

/// For a claim whose instance is gone, or will never work.
fn remove_claim_of(pass: &mut Pass, claim: &Arc<Claim>, instance: Option<&Instance>) {
    let why = instance.map_or_else(|| "its instance is gone".to_owned(), Instance::trouble);
    if instance.is_some_and(|instance| instance.state == InstanceState::Interrupted) {
        pass.memory.backoff.avoid(claim.offering().as_slice(), &why, pass.now);
    } else if !claim.status.registered.is_done() {
        pass.note_failure(claim, Mishap::Shortage, claim.offering().as_slice(), &why);
    }
    pass.independently(|pass| pass.remove(claim, why));
}

fn remove_orphans(pass: &mut Pass, suspects: &[Instance], live: &ClaimList) -> Reply<()> {
    if live.is_in_doubt(pass.store) {
        return Err(Failure::Other(
            "there are instances, and no claim CRD is served that could account for them".into(),
        ));
    }
    for instance in suspects.iter().filter(|instance| live.lacks_claim_of(instance)) {
        pass.independently(|pass| remove_orphan(pass, instance));
    }
    Ok(())
}

fn remove_orphan(pass: &mut Pass, instance: &Instance) {
    let fleet = &pass.store.fleet;
    let mut nodes = labelled::nodes(pass.config, pass.store, &instance.id);
    nodes.extend(instance.provider_id.as_ref().and_then(|id| fleet.node_with(id)));
    if nodes.iter().any(|node| fleet.claim_of(node).is_some() || node.deleting && node.finalized) {
        return;
    }
    pass.report(Report::RemovingOrphanedInstance(instance.id.clone()));
    match nodes.into_iter().find(|node| !node.deleting) {
        // The node's pods are drained first, like any node's.
        Some(node) => {
            pass.edit_node(node, NodeEdit::Mark { labels: Labels::new(), instance_id: Some(instance.id.clone()) });
            pass.write(Write::DeleteNode(node.clone()));
        }
        None => pass.write(Write::DeleteInstance(instance.id.clone())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Pool, PoolId};
    use crate::store::StoredPool;

    #[test]
    fn a_list_without_the_kind_of_claim_that_a_pool_makes_proves_nothing() {
        let live = ClaimList { unserved: vec![Generation::V1], ..ClaimList::default() };
        for (generation, is_in_doubt) in [(Generation::V1, true), (Generation::V1Alpha5, false)] {
            let pool = Arc::new(Pool { id: PoolId { name: "a".into(), generation }, ..Pool::default() });
            let mut store = Store::default();
            store.apply(Event::Pool(StoredPool { pool, status: Default::default() }), Default::default());
            assert_eq!(live.is_in_doubt(&store), is_in_doubt);
        }
    }
}
