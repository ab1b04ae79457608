//! What each node has room for, what plans have reserved of that, and which pods are on their way to it.
//!
//! Every replica keeps the same [`Reservations`], from the watches and from the annotations on claims. Whatever steers
//! pods reads them, and assumes a pod on a node once it has sent it there. Time is an argument, and nothing does I/O.

mod assumed;
mod binding_order;
mod bindings;
mod bookings;
mod counts;
mod expiry;
pub mod headroom;
mod node_info;
mod nodes;
mod replicas;
pub mod rescheduling;
mod reservations;
mod successors;
mod summary;
#[cfg(test)]
mod tests;
mod unbound;

pub use self::assumed::{AssumedPod, AssumedPods};
pub use self::bookings::{Booking, Bookings};
pub use self::counts::PodCounts;
pub use self::expiry::Notice;
pub use self::node_info::{DisruptionPhase, ExpectedNode, NodeInfo};
pub use self::nodes::Nodes;
pub use self::reservations::Reservations;
pub use self::summary::{NodeKey, NodeSummary, Usage, devices};
pub use self::unbound::UnboundPods;
