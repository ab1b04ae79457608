//! Kubernetes-facing types, and their conversion to and from the model.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their arguments, which is no mistake")]

pub mod admission;
pub mod aks;
pub mod availability;
pub mod bounded;
pub mod buffer;
pub mod claim;
pub mod claim_writers;
pub mod class_status;
pub mod cluster_api;
pub mod controller;
pub mod daemon_set;
pub mod deletion_cost;
pub mod device;
mod duration;
pub mod ec2;
mod error;
pub mod extender;
pub mod files;
pub mod history;
mod json;
mod karpenter;
pub mod keys;
pub mod learned;
pub mod lease;
pub mod manifests;
mod meta;
pub mod node;
pub mod node_edit;
pub mod overlay;
pub mod permissions;
pub mod pod;
pub mod pod_group;
pub mod pool;
pub mod provisioning_request;
pub mod quantity;
pub mod replicas;
pub mod report;
pub mod scheduler_config;
mod selector;
pub mod spending;
pub mod taint;
pub mod unknown_fields;
pub mod volume;

pub use error::{Error, Within, cannot_honour, decode, each, ensure};
use karpenter::generation_of;
pub use karpenter::{GENERATIONS, convert, syntax};
