//! A ProvisioningRequest: room for a set of pods that do not exist yet, all of it or none.

use jiff::{SignedDuration, Timestamp};

use super::{GroupKind, Name, NodeTerm, Owner, PodGroup, Requirement, Shape, Spec};

/// What owns the pods that stand for a request's consumers.
pub(super) const KIND: &str = "ProvisioningRequest";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProvisioningRequest {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub created_at: Timestamp,
    pub class: ProvisioningClass,
    /// Each PodTemplate's name, with a number of pods.
    pub pod_sets: Vec<(Name, u32)>,
    /// How long after its creation the request may still be met.
    pub valid_for: SignedDuration,
    pub progress: RequestProgress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProvisioningClass {
    /// Only nodes that exist may meet the request.
    CheckCapacity {
        retries: bool,
    },
    AtomicScaleUp,
}

/// How far a request has come, by its stored conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestProgress {
    Waiting,
    Provisioned(Timestamp),
    BookingExpired,
    Failed,
}

impl Shape {
    /// Whether such a pod only stands for a consumer of a ProvisioningRequest.
    pub fn is_booked(&self) -> bool {
        matches!(self.pod_group, Some((GroupKind::ProvisioningRequest, _)))
    }
}

impl ProvisioningRequest {
    /// Whether room is to be found or kept for the request.
    pub fn is_active(&self) -> bool {
        matches!(self.progress, RequestProgress::Waiting | RequestProgress::Provisioned(_))
    }

    /// The group in which the request's pods get room together.
    pub fn group(&self) -> PodGroup {
        PodGroup { kind: GroupKind::ProvisioningRequest, namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// The pod that stands for one of the template's.
    pub fn shape(&self, mut template: Spec) -> Shape {
        PodGroup::leave(&mut template);
        let spec = Spec {
            owner: Some(Owner { kind: KIND.into(), name: self.name.clone(), uid: self.uid.clone() }),
            pod_group: Some((GroupKind::ProvisioningRequest, self.name.clone())),
            consumes: None,
            ..template
        };
        Shape::new(match self.class {
            ProvisioningClass::AtomicScaleUp => spec,
            // A node that is still to be launched has no name.
            ProvisioningClass::CheckCapacity { .. } => {
                spec.requiring_any(&[NodeTerm { name: Some(Requirement::exists()), ..NodeTerm::default() }])
            }
        })
    }
}
