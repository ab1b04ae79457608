//! `tenon plan`, run as users run it. Comparing with a live cluster is among the end-to-end tests.

#![allow(clippy::unwrap_used, reason = "a panic fails the test, also in a helper")]

mod bill;
mod clusters;
mod devices;
mod inputs;
mod policies;
mod reports;
mod settings;
mod support;
mod workloads;
