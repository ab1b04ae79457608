//! EKS Auto Mode describes an instance type with the labels of Karpenter's AWS provider, in a domain of its own.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::format_smolstr;

use crate::model::{NodeTemplate, PoolState};

const GROUP: &str = "eks.amazonaws.com";
const AUTO_MODE: &str = "eks.amazonaws.com/instance-";
const KARPENTER: &str = "karpenter.k8s.aws/instance-";

/// Whether the pool was written for Auto Mode.
pub fn is_for_auto_mode(NodeTemplate { requirements, labels, settings, .. }: &NodeTemplate) -> bool {
    requirements.iter().map(|(key, _)| key).chain(labels.keys()).any(|key| key.starts_with(AUTO_MODE))
        || settings.class.as_ref().is_some_and(|class| class.group.as_deref() == Some(GROUP))
}

/// If the pool was written for Auto Mode, gives each instance type of its catalog its labels under those names too. The
/// pool's requirements then choose among the types, and its nodes carry what its pods select.
pub fn add_auto_mode_labels(PoolState { pool, catalog, .. }: &mut PoolState) {
    if !is_for_auto_mode(&pool.template) {
        return;
    }
    for it in &mut Arc::make_mut(catalog).types {
        let described = it.labels.iter().filter_map(|(key, value)| Some((key.strip_prefix(KARPENTER)?, value.clone())));
        for (key, value) in described.map(|(name, value)| (format_smolstr!("{AUTO_MODE}{name}"), value)).collect_vec() {
            it.labels.entry(key).or_insert(value);
        }
    }
}
