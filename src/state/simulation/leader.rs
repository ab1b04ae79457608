//! Calls the decision code in the order in which the leader's loops do.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::world::World;
use crate::model::{HostId, Pod};
use crate::plan::disrupt::{self, Step};
use crate::plan::{self, WorkLimit};
use crate::state::Machine;
use crate::steer::Notice;

const QUIET: SignedDuration = SignedDuration::from_secs(35);
const LOOK_AGAIN: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub struct Leader {
    /// The fleet's revision, and since when it has stood.
    seen: (u64, Timestamp),
    searched: (u64, Timestamp),
}

impl Leader {
    pub fn step(&mut self, world: &mut World) {
        let now = world.now();
        world.cluster.age(now);
        for notice in world.cluster.board.sweep(now) {
            match notice {
                Notice::Changed(host) => world.cluster.touch(host),
                other => panic!("the scheduler did not follow the plan: {other:?}"),
            }
        }
        provision(world);
        if self.is_worth_a_look(world.cluster.fleet_revision(), now) {
            look(world);
        }
        for undone in world.cluster.advance_moves(now) {
            let may_be_unused = undone.unused.iter().filter_map(|id| world.cluster.machine(id));
            let is_booting = may_be_unused.into_iter().any(|machine| machine.node.is_none());
            assert!(!(is_booting && undone.why.contains("kept its nodes")), "a move did not wait for a boot at {now}");
            undone.unused.iter().for_each(|id| world.remove_unused(id));
        }
        world.machines().iter().for_each(|machine| tend(world, machine));
    }

    fn is_worth_a_look(&mut self, revision: u64, now: Timestamp) -> bool {
        if revision != self.seen.0 {
            self.seen = (revision, now);
        }
        let is_due = revision != self.searched.0 || now.duration_since(self.searched.1) > LOOK_AGAIN;
        let is_worth_it = is_due && now.duration_since(self.seen.1) >= QUIET;
        if is_worth_it {
            self.searched = (revision, now);
        }
        is_worth_it
    }
}

fn provision(world: &mut World) {
    if !world.cluster.board.pending().is_empty() {
        let now = world.now();
        let snapshot = world.cluster.snapshot(now);
        world.cluster.enter_plan(&snapshot, &plan::provision(&snapshot, WorkLimit::default()), now);
    }
}

fn look(world: &mut World) {
    let (pool, now, cluster) = (world.pool(), world.now(), &mut world.cluster);
    if cluster.is_paused(&pool, now) || !cluster.may_disrupt(&pool, now) {
        return;
    }
    let survey = cluster.survey(&pool, now);
    if let Some(chosen) = disrupt::decide(&survey).next {
        let claims = cluster.enter_plan(&survey.snapshot, &chosen.plan, now).unwrap();
        let mut takers: Vec<_> = claims.iter().map(|(claim, _)| HostId::Claim(claim.id.clone())).collect();
        takers.extend(chosen.plan.placements.iter().map(|placement| placement.host.clone()));
        cluster.begin_move(&pool.id, &chosen, claims.into_iter().map(|(claim, _)| claim.id).collect(), now);
        assert!(takers.iter().all(|host| cluster.board.is_in_use(host)), "a node that a move needs could be reaped");
        world.acts.moves += 1;
    }
}

fn tend(world: &mut World, machine: &Machine) {
    let (pool, now, claim) = (world.pool(), world.now(), &machine.claim);
    let Some(node) = &machine.node else { return };
    let pods = world.cluster.pods_on(&node.name).cloned().collect_vec();
    if claim.deleted_at.is_some() {
        return drain(world, machine, &pods);
    }
    let released = world.cluster.move_of(&claim.id).filter(|_| world.cluster.is_released(&claim.id));
    if let Some((cause, _)) = released {
        match disrupt::objection(claim, node, pods.iter(), cause, now) {
            None => world.remove_by_choice(claim, Some(cause)),
            Some(_) => world.cluster.spare(&claim.id),
        }
    } else if !world.cluster.board.is_in_use(&HostId::Claim(claim.id.clone()))
        && machine.quiet_since().zip(pool.empty_ttl).is_some_and(|(since, ttl)| since + ttl <= now)
        && world.cluster.release_empty(machine, &pool, now).is_ok()
    {
        world.remove_by_choice(claim, None);
    }
}

fn drain(world: &mut World, machine: &Machine, pods: &[Pod]) {
    let (now, claim) = (world.now(), &machine.claim);
    for pod in pods.iter().filter(|pod| pod.deleted_at.is_none()) {
        match world.cluster.dismiss(pod, &claim.template.termination, machine.pace(), now) {
            Step::Evict if !world.evict(pod) => world.cluster.undismiss(&pod.uid),
            Step::Surge { .. } => world.release(pod),
            Step::Evict | Step::Wait(_) | Step::Spare(_) => {}
        }
    }
    if pods.is_empty() {
        world.terminate(claim);
    }
}
