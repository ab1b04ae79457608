//! Takes each move a step further, or gives it up.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::Progress;
use crate::model::{ClaimId, HostId, Name, Pool, PoolId};
use crate::plan::disrupt::{self, Availability, Cause};
use crate::state::{Cluster, Machine};

const BOOT_LIMIT: SignedDuration = SignedDuration::from_mins(10);
/// How long a move may stand still for no reason in sight.
const STALL_LIMIT: SignedDuration = SignedDuration::from_mins(1);
/// The same while a node of its pool boots or drains, or once it has evicted pods, which may be slow to get ready.
const DRAIN_LIMIT: SignedDuration = SignedDuration::from_mins(15);

/// Why a move cannot go on.
enum Halt {
    /// Trying again at once would probably end the same way.
    Failed(String),
    Overtaken(String),
}

/// A move that was given up.
#[derive(Debug)]
pub struct Undone {
    /// `None` if it is gone.
    pub pool: Option<Arc<Pool>>,
    pub why: String,
    /// The replacements that no pod has gone to.
    pub unused: Vec<ClaimId>,
}

impl Cluster {
    pub fn advance_moves(&mut self, now: Timestamp) -> Vec<Undone> {
        let pools = self.moves.by_pool.keys().cloned().collect_vec();
        let undo = |id: PoolId| {
            let halt = self.advance(&id, now).err()?;
            let Progress { victims, replacements, .. } = self.moves.by_pool.remove(&id)?;
            let pool = self.pools.get(&id).map(|stored| stored.pool.clone());
            if let (Halt::Failed(_), Some(pool)) = (&halt, &pool) {
                self.moves.pause(pool.clone(), now);
            }
            let (Halt::Failed(why) | Halt::Overtaken(why)) = halt;
            // A victim that is released and not yet deleted is spared too.
            for id in &victims {
                self.spare(id);
            }
            let unused = replacements.into_iter().filter(|id| self.board.release_unneeded(&HostId::Claim(id.clone())));
            Some(Undone { unused: unused.collect(), pool, why })
        };
        pools.into_iter().filter_map(undo).collect()
    }

    fn advance(&mut self, pool_id: &PoolId, now: Timestamp) -> Result<(), Halt> {
        self.board.refresh_slots();
        let Some(progress) = self.moves.by_pool.get(pool_id) else { return Ok(()) };
        let Progress { cause, began, advanced, needs_room, .. } = *progress;
        let pool = self.pools.get(pool_id).ok_or(Halt::Overtaken("its pool is gone".to_owned()))?.pool.clone();
        let victims = progress.victims.iter().filter_map(|id| self.machine(id));
        let victims = victims.filter(|machine| machine.claim.deleted_at.is_none()).collect_vec();
        if victims.is_empty() && advanced.is_some() {
            self.moves.by_pool.remove(pool_id);
            self.fleet_revision += 1;
            return Ok(());
        }
        self.check_is_wanted(&victims, &pool, cause, now).map_err(Halt::Overtaken)?;
        if advanced.is_none() && !self.has_room(&pool, progress).map_err(Halt::Failed)? {
            let is_late = now.duration_since(began) > BOOT_LIMIT;
            let why = || Halt::Failed(format!("its new nodes did not work within {BOOT_LIMIT:#}"));
            return if is_late { Err(why()) } else { Ok(()) };
        }

        let has_begun = victims.len() < progress.victims.len();
        let has_released = self.release_some(&victims, &pool, cause, needs_room, now);
        let last_step = advanced.filter(|_| !has_released).unwrap_or(now);
        self.moves.by_pool.entry(pool_id.clone()).and_modify(|progress| progress.advanced = Some(last_step));
        if advanced.is_none() {
            victims.iter().for_each(|machine| self.refresh_claim(&machine.claim.id));
        }
        if now.duration_since(last_step) > if has_begun || self.is_in_flux(&pool) { DRAIN_LIMIT } else { STALL_LIMIT } {
            return Err(Halt::Failed("budgets or a lack of room kept its nodes from going".to_owned()));
        }
        Ok(())
    }

    fn check_is_wanted(&self, victims: &[Machine], pool: &Pool, cause: Cause, now: Timestamp) -> Result<(), String> {
        let is_wanted = |machine: &Machine| {
            if cause.is_outdated() {
                // A node that has recovered and has also drifted must not go without the guards of drift.
                self.outdated(machine, now).is_some_and(|current| current == cause || !cause.asks_nobody())
            } else {
                pool.disruption.consolidation.is_some()
            }
        };
        if victims.is_empty() || !victims.iter().all(is_wanted) {
            return Err("its pool no longer calls for it".to_owned());
        }
        let mut waiting = victims.iter().filter(|machine| !self.moves.is_released(&machine.claim.id));
        waiting.find_map(|machine| self.objection(machine, cause, now)).map_or(Ok(()), Err)
    }

    /// Whether the new nodes all work. Fails if one never will.
    fn has_room(&self, pool: &Pool, progress: &Progress) -> Result<bool, String> {
        if progress.goes_first {
            return Ok(true);
        }
        let site = |id: &ClaimId| self.board.site(&HostId::Claim(id.clone())).filter(|site| site.open);
        if let Some(lost) = progress.replacements.iter().find(|id| site(id).is_none()) {
            return Err(format!("its replacement {lost} failed"));
        }
        if let Some(replicas) = pool.replicas {
            let own = self
                .claims()
                .filter(|claim| claim.pool.as_ref() == Some(&pool.id) && !progress.victims.contains(&claim.id));
            return Ok(own.filter(|claim| site(&claim.id).is_some_and(|site| site.working || site.dead)).count()
                >= replicas as usize);
        }
        Ok(!self.board.awaits_booting_room(progress.victims.iter().cloned().map(HostId::Claim)))
    }

    /// Lets as many go as the budgets, their pods and the room for those allow. Returns whether any did.
    fn release_some(
        &mut self,
        victims: &[Machine],
        pool: &Pool,
        cause: Cause,
        needs_room: bool,
        now: Timestamp,
    ) -> bool {
        let reason = cause.budget_reason();
        let mut allowed = reason.map_or(u32::MAX, |reason| self.allowance(pool, reason, now));
        let (mut vacancies, mut workloads) = (self.board.vacancies(), HashMap::new());
        let mut has_released = false;
        for machine @ Machine { claim, .. } in victims {
            let host = HostId::Claim(claim.id.clone());
            if allowed > 0
                && !self.moves.is_released(&claim.id)
                && (disrupt::overrides_pods(claim, cause) || !self.is_held(machine, cause, &mut workloads))
                && (!needs_room || self.board.take_vacancies(&host, &mut vacancies))
            {
                allowed -= u32::from(reason.is_some_and(|reason| !self.counts_against(reason, claim)));
                self.moves.released.insert(claim.id.clone());
                self.refresh_claim(&claim.id);
                has_released = true;
            }
        }
        has_released
    }

    /// By what may pass by itself, such as a PodDisruptionBudget that an earlier node of this move has used up.
    fn is_held(&self, machine: &Machine, cause: Cause, workloads: &mut HashMap<Name, Availability>) -> bool {
        let pods = machine.node.iter().flat_map(|node| self.pods.on_node(&node.name));
        let mut residents = pods.filter(|pod| pod.is_live_workload()).map(|pod| self.resident(pod, workloads));
        residents.any(|resident| resident.objection(cause).is_some())
    }
}
