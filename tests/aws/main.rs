//! The EC2 provider, against moto behind a proxy that adds what moto lacks. Nothing leaves loopback.

#![allow(clippy::unwrap_used, reason = "a panic fails the test, also in a helper")]

#[cfg(feature = "aws")]
mod bursts;
#[cfg(feature = "aws")]
mod catalog;
#[cfg(feature = "aws")]
mod launches;
#[cfg(feature = "aws")]
mod node_pools;
mod offline;
#[cfg(feature = "aws")]
mod provisioners;
#[cfg(feature = "aws")]
mod reservations;
#[cfg(feature = "aws")]
mod support;
#[cfg(feature = "aws")]
mod takeover;
