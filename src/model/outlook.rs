//! What a pool's past says about its near future.

use jiff::SignedDuration;

/// However slowly a load moves, an eviction is charged for no longer than this, and no saving is counted on for longer.
const LONGEST_HORIZON: SignedDuration = SignedDuration::from_mins(150);

/// How the load of a pool moves. A pool whose load stands still has no outlook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outlook {
    /// The time in which as many pods come and go as the pool has, by their requests.
    pub turnover: SignedDuration,
    /// How long the pool's last savings held, if it has had to buy most of them back.
    pub savings_held_for: Option<SignedDuration>,
    /// If the load is rising: the time in which it fills [`Self::ROOM_FOR_GROWTH`].
    pub fills_room_in: Option<SignedDuration>,
    /// How long the pool's nodes take to drain.
    pub drain_time: SignedDuration,
}

impl Outlook {
    /// The share of a pool that is bought ahead while its load rises.
    pub const ROOM_FOR_GROWTH: f64 = 0.025;

    /// The time over which a move's saving is weighed against its evictions.
    pub fn horizon(&self) -> SignedDuration {
        self.turnover.min(LONGEST_HORIZON)
    }

    /// How long a saving is likely to last in a pool that wastes this share of what its pods need.
    ///
    /// Once the load has moved by as much as is wasted, new pods have used the waste up or it has gone with the nodes
    /// that emptied, so on average a saving lasts half that time. If earlier savings held for less, the two estimates
    /// count alike.
    pub fn saving_lasts(&self, waste: f64) -> SignedDuration {
        let by_load = self.turnover.as_secs_f64() * waste.max(0.0) / 2.0;
        let by_savings = self.savings_held_for.map_or(by_load, |held_for| held_for.as_secs_f64().min(by_load));
        SignedDuration::from_secs_f64((by_load * by_savings).sqrt().min(self.horizon().as_secs_f64()))
    }
}
