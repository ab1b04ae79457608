//! What the end-to-end tests share.

pub mod catalog;
#[path = "../../common/chart.rs"]
pub mod chart;
mod command;
pub mod devices;
pub mod disruption;
pub mod installation;
pub mod manifest;
mod objects;
pub mod port_forward;
pub mod resources;
mod wait;
mod world;

pub use objects::{NodeExt, PodExt, labels};
pub use world::{Options, World, cluster_slot, leads};
