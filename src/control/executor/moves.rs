//! Counts moves and what they save. A saving counts once its node goes, since a move may be called off until then.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::api::history::{Day, Saving, Savings};
use crate::model::{Claim, ClaimId, PoolId, Price};
use crate::plan::disrupt::Cause;
use crate::state::State;

#[derive(Default)]
pub(super) struct MoveTally {
    /// Each pool's last move: its cause, how many nodes it removes, and whether it launches any.
    last_moves: HashMap<PoolId, (Cause, usize, bool)>,
    unfinished: Vec<UnfinishedMove>,
}

/// The nodes that go first pay for the replacements, so a move that is half called off shows no saving that it lacks.
struct UnfinishedMove {
    /// The nodes that it has yet to remove, with their prices.
    claims: HashMap<ClaimId, Price>,
    saving_left: Price,
}

impl UnfinishedMove {
    /// What the removal of this node adds to the move's saving.
    fn remove(&mut self, claim: &ClaimId) -> Option<Price> {
        self.claims.remove(claim)?;
        let still_to_come = self.saving_left.min(self.claims.values().copied().sum());
        Some(Price(std::mem::replace(&mut self.saving_left, still_to_come).0 - still_to_come.0))
    }
}

impl MoveTally {
    pub fn note_begun(
        &mut self,
        state: &State,
        pool: &PoolId,
        cause: Cause,
        claims: Vec<ClaimId>,
        replaces: bool,
        saving: Price,
    ) {
        state.metrics.karpenter.count_decision(Some(pool), cause, claims.len(), replaces);
        self.last_moves.insert(pool.clone(), (cause, claims.len(), replaces));
        // An earlier move that chose one of these nodes has been called off.
        self.unfinished.retain(|earlier| !claims.iter().any(|claim| earlier.claims.contains_key(claim)));
        let claims = state.read(|cluster| {
            let store = &cluster.view().store;
            let price = |id: &ClaimId| store.fleet.claim(id).and_then(|claim| store.price(claim)).unwrap_or_default();
            claims.iter().map(|id| (id.clone(), price(id))).collect()
        });
        self.unfinished.push(UnfinishedMove { claims, saving_left: saving });
    }

    pub fn note_called_off(&mut self, state: &State, pool: &PoolId) {
        if let Some((cause, victims, replaces)) = self.last_moves.remove(pool) {
            state.metrics.karpenter.count_failed_move(cause, victims, replaces);
        }
    }

    pub fn note_disrupted(&mut self, state: &State, claim: &Claim, cause: Cause) {
        state.metrics.karpenter.count_disrupted(claim, cause);
        let mut savings = Savings::default();
        let (saving, price) = match cause {
            Cause::Underutilized => (&mut savings.consolidation, self.forget(&claim.id)),
            Cause::Empty => {
                // An empty node goes without a move.
                state.metrics.karpenter.count_decision(claim.pool.as_ref(), cause, 1, false);
                (&mut savings.empty_nodes, state.read(|cluster| cluster.view().store.price(claim)))
            }
            _ => return,
        };
        *saving = Saving { nodes: 1, per_hour: price.unwrap_or_default().hourly() };
        let reason = [("reason", cause.as_str().to_lowercase())];
        state.metrics.saved_per_hour.get_or_create(&reason).inc_by(saving.per_hour);
        state.journal().note(Day { savings, ..Day::default() }, Timestamp::now());
    }

    /// Returns what the node's removal saves, if a move of this leader's chose it.
    pub fn forget(&mut self, claim: &ClaimId) -> Option<Price> {
        let saving = self.unfinished.iter_mut().find_map(|it| it.remove(claim));
        self.unfinished.retain(|it| !it.claims.is_empty());
        saving
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Generation;

    #[test]
    fn a_move_saves_nothing_until_its_replacements_are_paid_for() {
        let claims = ["a", "b", "c"].map(|name| ClaimId { generation: Generation::V1, name: name.into() });
        let prices = claims.iter().map(|claim| (claim.clone(), Price(100))).collect();
        let mut unfinished = UnfinishedMove { claims: prices, saving_left: Price(150) };
        assert_eq!(claims.map(|claim| unfinished.remove(&claim).unwrap().0), [0, 50, 100]);
    }
}
