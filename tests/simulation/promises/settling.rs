//! By when the cluster must have come to rest after the day, which is later if something still changes its load.

use jiff::{SignedDuration, Timestamp};

use super::{acts, is_near_limit, marked};
use crate::mins;
use crate::world::{HAND_WRITTEN, World};

/// After the day, the last faults end and the cluster has this long to settle.
const SETTLES_IN: SignedDuration = mins(5 * 60);
/// The longest that Tenon takes to see that a load has stopped moving.
const STANDS_STILL_IN: SignedDuration = mins(19 * 60);
/// A move, the hour for which its pods are left alone, and another move.
const LAST_MOVES_TAKE: SignedDuration = mins(150);

pub struct Settling {
    pub deadline: Timestamp,
    /// The earliest time from which the leader could have watched the load stand still.
    still_since: Timestamp,
}

impl Settling {
    /// For a day that ends now.
    pub fn new(world: &World) -> Self {
        let calm_from = world.apps.iter().map(|app| app.looks_short_until).fold(world.now, Ord::max);
        Self { deadline: calm_from + SETTLES_IN, still_since: world.now }
    }

    /// Allows for what has happened so far, and for the nodes that expire before the next look at the world.
    pub fn extend(&mut self, world: &World, leader_since: Option<Timestamp>, next_look: Timestamp) {
        // A Job may wait in the queue for hours, until the pool's limit leaves room for it.
        let scaled_at = world.apps.iter().map(|app| app.status.scaled_at).max();
        // In a pool that is at its limit, an expiry changes the load too: some of its pods find no other node.
        let expiry = forced_expiries(world).filter(|at| *at <= next_look).max();
        // A crash waits for a write, which may come hours after the day. The next leader watches the load afresh.
        self.still_since = [scaled_at, expiry, leader_since].into_iter().flatten().fold(self.still_since, Ord::max);

        // The last moves come once Tenon has seen that the load stands still, and has taken its marks back.
        let may_keep_marks = marked(world).is_some() && next_look <= self.still_since + STANDS_STILL_IN;
        // A pool that is still at its limit by the deadline is not at rest until its last node has expired.
        let last_expiry = forced_expiries(world).max().filter(|_| world.now >= self.deadline);
        let deadlines = [
            scaled_at.map(|at| at + LAST_MOVES_TAKE),
            expiry.max(last_expiry).map(|at| at + SETTLES_IN),
            may_keep_marks.then(|| next_look + LAST_MOVES_TAKE),
        ];
        self.deadline = deadlines.into_iter().flatten().fold(self.deadline, Ord::max);
    }
}

/// A pool at its limit cannot replace its drifted nodes, which therefore stay until they expire.
fn forced_expiries(world: &World) -> impl Iterator<Item = Timestamp> {
    let claims = world.api.claims.iter().filter(|(name, _)| *name != HAND_WRITTEN && is_near_limit(world));
    claims.filter_map(|(_, claim)| acts::expiry(claim))
}
