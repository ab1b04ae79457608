//! Decides what to launch and what to remove. There is no I/O and no clock: one input always gives the same plan.
//!
//! - `provision` finds room for pending pods.
//! - `pack` makes the new nodes of a plan cheaper. It knows only sizes and prices.
//! - `disrupt` chooses nodes to remove or replace, and `afresh` prices a cluster rebuilt from nothing. Both ask
//!   `provision` where the pods would go, and so does `at_best`, which tells a lack of room that will never end.

pub mod afresh;
mod at_best;
mod blast_radius;
pub mod disrupt;
mod ledger;
mod pack;
mod provision;

pub use at_best::why_never;
pub use provision::pools::{
    Fulfilment, add_auto_mode_labels, allowed_offerings, apply_overlays, fulfil, is_for_auto_mode, planned_pool,
    replenish, serving_pool, why_no_offering,
};
pub use provision::{provision, provision_ahead};

/// How much work may go into making a plan cheaper. The plan is valid whatever the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkLimit {
    /// A step is about one comparison of a pod with a node.
    pub steps: u64,
}

impl Default for WorkLimit {
    /// Thirty times as many steps save less than one percent more.
    fn default() -> Self {
        Self { steps: 8_000_000 }
    }
}
