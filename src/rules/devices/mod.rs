//! A pod's ResourceClaims need devices on its node that their selectors accept, and that no other claim has.

mod allocator;
mod limits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::{Itertools, chain};

pub use self::allocator::{Allocator, Shortfall};
pub(super) use self::limits::{DEVICE, DeviceLimits};
use crate::model::{Device, DeviceClaim, DynamicResources, Name, PodSet, ResourceClaimRef, Shape, ShapeKey};

/// More pods than this do not run on one node.
pub const MOST_COPIES: u32 = 256;

/// The claims that the scheduler allocates in one go, which are those of one pod.
pub type Claims<'a> = Vec<&'a DeviceClaim>;

/// The claims for which such a pod needs devices, or why no node can help it.
pub fn claims_of<'a>(pod: &Shape, resources: &'a DynamicResources) -> Result<Claims<'a>, String> {
    let stated = pod.resource_claims.iter().filter_map(|claim| find(pod, claim, resources).transpose());
    chain(stated, for_extended_resources(pod, resources).map(Ok)).collect()
}

/// The claims that these pods of one node still have to be given, each with how many times. `served` counts the pods
/// that have their devices.
pub fn unserved<'a, 'p>(
    pods: impl IntoIterator<Item = &'p PodSet>,
    served: &BTreeMap<ShapeKey, u32>,
    resources: &'a DynamicResources,
) -> Vec<(Claims<'a>, u32)> {
    let (mut unserved, mut shared) = (Vec::new(), BTreeMap::new());
    for PodSet { shape, count } in pods {
        let count = count.saturating_sub(served.get(&shape.key).copied().unwrap_or(0));
        let mut own = for_extended_resources(shape, resources).collect_vec();
        for claim in shape.resource_claims.iter().filter(|_| count > 0) {
            match (find(shape, claim, resources), claim.shared()) {
                (Ok(Some(devices)), Some(name)) => drop(shared.insert((&shape.namespace, name), devices)),
                (Ok(Some(devices)), None) => own.push(devices),
                (Ok(None) | Err(_), _) => {}
            }
        }
        unserved.extend((count > 0 && !own.is_empty()).then_some((own, count)));
    }
    unserved.extend(shared.into_values().map(|devices| (vec![devices], 1)));
    unserved
}

/// The drivers of those among the devices that some claim of these pods accepts.
pub fn drivers_for<'d>(
    pods: &[PodSet],
    devices: impl Iterator<Item = &'d Arc<Device>>,
    resources: &DynamicResources,
) -> BTreeSet<Name> {
    let claims = pods.iter().flat_map(|pods| claims_of(&pods.shape, resources).unwrap_or_default());
    let requests = claims.flat_map(DeviceClaim::requests).filter(|it| !it.is_for_extended_resource).collect_vec();
    let wanted = devices.filter(|device| requests.iter().any(|request| request.selects(device) == Ok(true)));
    wanted.map(|device| device.driver.clone()).collect()
}

/// `None` if the claim keeps the devices that it has.
fn find<'a>(
    pod: &Shape,
    claim: &ResourceClaimRef,
    resources: &'a DynamicResources,
) -> Result<Option<&'a DeviceClaim>, String> {
    match resources.claims.get(&(pod.namespace.clone(), claim.clone())) {
        Some(Ok(found)) => Ok(found.devices.as_ref()),
        Some(Err(why)) => Err(format!("its {claim} {why}")),
        None => Err(format!("its {claim} does not exist")),
    }
}

fn for_extended_resources<'a>(pod: &Shape, resources: &'a DynamicResources) -> impl Iterator<Item = &'a DeviceClaim> {
    let requested = resources.extended.iter().filter(|((name, amount), _)| pod.requests.get(name) == *amount);
    requested.map(|(_, claim)| claim)
}
