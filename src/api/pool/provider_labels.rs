//! Labels in a provider's domain. A pool that misspells one would match no instance type, or all of them.

use itertools::{Itertools, chain};

use crate::api::Error;
use crate::model::{Name, Pool, keys};

/// What follows `instance-` in the labels of Karpenter's AWS provider and of EKS Auto Mode.
const AWS_INSTANCE: &str = "accelerator-count accelerator-manufacturer accelerator-name capability-flex category cpu \
    cpu-manufacturer cpu-sustained-clock-speed-mhz ebs-bandwidth encryption-in-transit-supported family generation \
    gpu-count gpu-manufacturer gpu-memory gpu-name hypervisor local-nvme memory network-bandwidth \
    nitro-enclaves-supported pods size tenancy";
const AWS: &str = "capacity-reservation-id capacity-reservation-interruptible capacity-reservation-type ec2nodeclass \
    nitro-sandbox placement-group-id placement-group-partition";
const EKS: &str = "capacity-reservation-id capacity-reservation-interruptible capacity-reservation-type capacityType \
    compute-type nodeclass nodegroup nodegroup-image";
const AZURE: &str = "aksnodeclass placement-scope sku-cpu sku-family sku-gpu-count sku-gpu-manufacturer sku-gpu-name \
    sku-hyperv-generation sku-memory sku-name sku-networking-accelerated sku-series sku-storage-ephemeralos-maxsize \
    sku-storage-premium-capable sku-version";
/// Every label in these domains is a provider's.
const DOMAINS: [&str; 3] = ["karpenter.k8s.aws/", "eks.amazonaws.com/", "karpenter.azure.com/"];
/// Labels outside those domains that providers set.
const COMMON: [&str; 7] =
    [keys::ARCH, keys::OS, keys::ZONE, keys::REGION, keys::INSTANCE_TYPE, keys::CAPACITY_TYPE, ZONE_ID];
const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// How many letters may be added, dropped, changed or swapped for a label to be a near miss.
const MOST_EDITS: usize = 2;
/// Names this short are too like other words for more than one edit, as `zone` is like `node`.
const SHORT_NAME: usize = 4;

/// A label of a pool's that no provider has, although it looks like a provider's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownLabel {
    pub key: Name,
    /// The real label, if this one is a near miss of it.
    pub meant: Option<String>,
}

/// Those among the pool's requirements and labels.
pub fn unknown_labels(Pool { template, .. }: &Pool) -> Vec<UnknownLabel> {
    let real = real_labels();
    let stated = chain(template.requirements.iter().map(|(key, _)| key), template.labels.keys());
    let unknown = stated.unique().filter(|key| !real.iter().any(|real| real == key.as_str())).filter_map(|key| {
        let distances = real.iter().map(|real| (strsim::osa_distance(key, real), real));
        let meant = distances.min().filter(|(edits, real)| *edits <= most_edits(real)).map(|(_, real)| real.clone());
        let is_providers = DOMAINS.iter().any(|domain| key.starts_with(domain));
        (meant.is_some() || is_providers).then(|| UnknownLabel { key: key.clone(), meant })
    });
    unknown.collect()
}

impl UnknownLabel {
    pub fn to_error(&self) -> Error {
        match &self.meant {
            Some(real) => Error::invalid(format!("no provider has the label {}; did you mean {real}?", self.key)),
            None => Error::invalid(format!("Tenon knows of no provider that has the label {}", self.key)),
        }
    }
}

fn most_edits(real: &str) -> usize {
    if real.rsplit('/').next().is_some_and(|name| name.len() <= SHORT_NAME) { 1 } else { MOST_EDITS }
}

fn real_labels() -> Vec<String> {
    let [aws, eks, azure] = DOMAINS;
    let instance = |domain: &'static str| AWS_INSTANCE.split(' ').map(move |name| format!("{domain}instance-{name}"));
    let others = [(aws, AWS), (eks, EKS), (azure, AZURE)];
    let others =
        others.into_iter().flat_map(|(domain, names)| names.split(' ').map(move |name| format!("{domain}{name}")));
    chain!(instance(aws), instance(eks), others, COMMON.map(String::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::aws::table;
    use crate::model::Requirement;

    fn verdict(key: &str) -> Option<Option<String>> {
        let mut pool = Pool::default();
        pool.template.requirements.add(key, Requirement::exists());
        unknown_labels(&pool).pop().map(|unknown| unknown.meant)
    }

    #[test]
    fn a_near_miss_names_the_real_label_and_a_users_own_label_is_left_alone() {
        let meant = |real: &str| Some(Some(real.to_owned()));
        for (key, expected) in [
            ("karpenter.k8s.aws/instance-catgory", meant("karpenter.k8s.aws/instance-category")),
            ("karpenter.k8s.asw/instance-family", meant("karpenter.k8s.aws/instance-family")),
            ("eks.amazonaws.com/instance-generations", meant("eks.amazonaws.com/instance-generation")),
            ("karpenter.azure.com/sku_family", meant("karpenter.azure.com/sku-family")),
            ("topology.kubernetes.io/zones", meant(keys::ZONE)),
            ("karpenter.k8s.aws/instance-colour", Some(None)),
            ("topology.kubernetes.io/node", None),
            ("example.com/instance-category", None),
            ("team", None),
        ] {
            assert_eq!(verdict(key), expected, "{key}");
        }
    }

    #[test]
    fn every_label_of_the_shipped_table_is_known() {
        let labels = table::TYPES.iter().flat_map(|it| it.labels().into_keys()).unique();
        assert_eq!(labels.filter(|key| verdict(key).is_some()).collect_vec(), [""; 0]);
    }
}
