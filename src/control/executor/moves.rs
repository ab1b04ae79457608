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
    /// For each node that a move has chosen: its equal part of what the move saves.
    savings: HashMap<ClaimId, Price>,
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
        let part = Price(saving.0 / claims.len().max(1) as u64);
        self.savings.extend(claims.into_iter().map(|claim| (claim, part)));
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
            Cause::Underutilized => (&mut savings.consolidation, self.savings.remove(&claim.id)),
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

    pub fn forget(&mut self, claim: &ClaimId) {
        self.savings.remove(claim);
    }
}
