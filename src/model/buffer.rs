//! Headroom: room that is kept for pods which do not exist yet.

use std::collections::BTreeMap;

use super::{Name, Owner, Resources, Shape, Spec};

/// What owns the pods that stand for headroom.
const KIND: &str = "CapacityBuffer";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub source: BufferSource,
    pub replicas: Option<u32>,
    /// Of the workload's replicas.
    pub percentage: Option<u32>,
    /// Caps on the summed requests, in the units of [`Resources`].
    pub limits: BTreeMap<Name, i64>,
}

/// The object, in the buffer's namespace, whose pod template gives the shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BufferSource {
    PodTemplate(Name),
    Workload { kind: Name, name: Name },
}

impl Shape {
    pub fn is_headroom(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == KIND)
    }
}

impl Owner {
    /// For pods that do not exist, and that no buffer asks for.
    pub fn of_expected_pods() -> Self {
        Self { kind: KIND.into(), ..Self::default() }
    }
}

impl Buffer {
    /// The pod that stands for one of the template's. Volumes, shared devices, groups and bookings belong to real pods.
    pub fn shape(&self, template: &Shape) -> Shape {
        let owner = Owner { kind: KIND.into(), name: self.name.clone(), uid: self.uid.clone() };
        let mut spec =
            Spec { owner: Some(owner), volume_claims: Vec::new(), consumes: None, ..template.spec().clone() };
        spec.resource_claims.retain(|claim| claim.shared().is_none());
        super::PodGroup::leave(&mut spec);
        Shape::new(spec)
    }

    /// How many pods with these requests to keep room for.
    pub fn size(&self, requests: &Resources, workload_replicas: u32) -> u32 {
        let share = self.percentage.map(|percent| (u64::from(workload_replicas) * u64::from(percent)).div_ceil(100));
        let wanted = self.replicas.map(u64::from).max(share);
        let copies = |(name, limit): (&Name, &i64)| u64::try_from(limit.checked_div(requests.get(name))?).ok();
        let size = self.limits.iter().filter_map(copies).chain(wanted).min().unwrap_or(0);
        size.try_into().unwrap_or(u32::MAX)
    }
}
