//! An AWS account on loopback, and a cluster whose nodes are its instances.

mod account;
mod call;
#[path = "../../common/chart.rs"]
mod chart;
mod inventory;
mod limits;
mod moto;
pub mod policy;
mod proxy;
mod world;
mod xml;

pub use account::{Account, CLUSTER, PROFILE, QUEUE, ROLES, SECRET_KEY, ZONES};
pub use call::{Call, Launch};
pub use inventory::{PLACEMENT_GROUP, Reservation};
pub use limits::Limits;
pub use moto::image_id;
pub use proxy::SoldOut;
pub use world::World;
