//! The planner, given snapshots. Every plan made here is also replayed by a scheduler of the tests' own.

#![allow(clippy::unwrap_used, reason = "a panic fails the test, also in a helper")]

mod ahead;
mod blast_radius;
mod cluster;
mod cost;
mod devices;
mod generated;
mod groups;
mod nodes;
mod pods;
mod pools;
mod single;
mod topology;
mod verifier;
