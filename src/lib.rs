//! Tenon's internals. This target exists for the tests and benchmarks; it is not an API.
//!
//! `docs/architecture.md` says what each module is for. `tests/architecture.rs` checks which may import which.

#![doc(hidden)]

pub mod api;
pub mod certs;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod control;
pub mod decide;
pub mod model;
pub mod plan;
pub mod report;
pub mod reserve;
pub mod rules;
pub mod server;
pub mod sim;
pub mod state;
pub mod steer;
pub mod store;
pub mod watch;
