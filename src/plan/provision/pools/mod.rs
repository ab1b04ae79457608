//! Questions about pools and their catalogs that need no first fit and no packing.

mod auto_mode;
mod fulfil;
mod overlay;
mod replenish;
mod serving;

pub use auto_mode::{add_auto_mode_labels, is_for_auto_mode};
pub use fulfil::{Fulfilment, fulfil};
pub use overlay::apply_overlays;
pub use replenish::replenish;
pub use serving::{allowed_offerings, planned_pool, serving_pool, why_no_offering};
