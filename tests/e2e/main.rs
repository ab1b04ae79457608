//! End-to-end tests, one topic a file. `support::World` says how to write one.

#![allow(clippy::unwrap_used, reason = "a panic fails the test, also in a helper")]

#[path = "../conformance/mod.rs"]
mod conformance;
pub mod support;

mod api;
mod bad_input;
mod binding;
mod capacity;
mod certificates;
mod chart;
mod cluster_api;
mod collection;
mod consolidation;
mod crds;
mod demo;
mod devices;
mod differential;
mod drains;
mod emptiness;
mod eviction_api;
mod failover;
mod fallback;
mod faults;
mod guards;
mod in_flight;
mod inspection;
mod karpenters_lease;
mod labels;
mod limits;
mod memory;
mod metrics;
mod node_pools;
mod observation;
mod plan_from_cluster;
mod provider;
mod provisioning;
mod provisioning_requests;
mod questions;
mod registration;
mod repair;
mod replacement;
mod scale_down;
mod second_scheduler;
mod simulator;
mod steering;
mod surge;
mod takeover;
mod termination;
mod uninstall;
mod upgrade_from_release;
mod volumes;
mod watches;
