//! Removing and replacing nodes that work: what is wrong with a node, what its pods allow, and the moves that follow.
//!
//! `search` has the planner choose a command, `moves` sees it through, and each claim's own task drains its node.

mod booked_room;
pub mod budgets;
pub mod daemon_room;
pub mod evictions;
pub mod health;
mod input;
mod moved_pods;
pub(super) mod moves;
pub(super) mod repeats;
pub(super) mod search;
mod surges;

pub(super) use self::evictions::Evictions;
pub use self::input::input;
pub use self::moves::{Move, Moves};
