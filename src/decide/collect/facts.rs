//! What a running instance says of itself that its claim has to follow.

use crate::model::{Claim, Generation, Instance, InstanceState, Name, keys};

/// The reason of the drift condition, if the provider wants the instance replaced or its class has been edited.
pub(super) fn drift(claim: &Claim, instance: &Instance) -> Option<Name> {
    let revisions = claim.class_revision.as_ref().zip(instance.class_revision.as_ref());
    let by_class = || revisions.filter(|(then, now)| then != now).map(|_| keys::CLASS_DRIFT.into());
    instance.drifted.as_deref().map(condition_reason).or_else(by_class)
}

/// Whether [`copy`] would change the claim.
pub(super) fn is_behind(claim: &Claim, instance: &Instance) -> bool {
    // Karpenter's CRD for Machines has no room for the image.
    claim.id.generation == Generation::V1 && claim.status.image_id.is_none() && instance.image.is_some()
        || claim.class_revision.is_none() && instance.class_revision.is_some()
        || has_left_reservation(claim, instance)
}

pub(super) fn copy(claim: &mut Claim, instance: &Instance) {
    claim.status.image_id = claim.status.image_id.take().or_else(|| instance.image.clone());
    claim.class_revision = claim.class_revision.take().or_else(|| instance.class_revision.clone());
    if has_left_reservation(claim, instance) {
        claim.capacity_reservation = None;
        claim.template.labels.retain(|key, _| !keys::CAPACITY_RESERVATION.contains(&key.as_str()));
        claim.template.labels.insert(keys::CAPACITY_TYPE.into(), instance.offering.capacity_type.clone());
    }
}

/// An instance runs on when its capacity reservation ends, and is then billed as any other.
fn has_left_reservation(claim: &Claim, instance: &Instance) -> bool {
    claim.capacity_reservation.is_some()
        && instance.offering.reservation.is_none()
        && instance.state == InstanceState::Running
}

/// A condition's reason must be one word that starts with a letter.
fn condition_reason(text: &str) -> Name {
    let is_word = text.len() < 100
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric());
    if is_word { text } else { "ProviderDrifted" }.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::OfferingId;

    fn running(class_revision: &str) -> Instance {
        let (offering, class_revision) = (OfferingId::new("m", "a", keys::ON_DEMAND), Some(class_revision.into()));
        Instance { state: InstanceState::Running, offering, class_revision, ..Instance::default() }
    }

    #[test]
    fn an_adopted_node_drifts_with_the_first_edit_of_its_class_and_not_before() {
        let mut claim = Claim::default();
        assert!(drift(&claim, &running("one")).is_none() && is_behind(&claim, &running("one")));
        copy(&mut claim, &running("one"));
        assert!(!is_behind(&claim, &running("two")));
        assert_eq!(["one", "two"].map(|it| drift(&claim, &running(it))), [None, Some(keys::CLASS_DRIFT.into())]);
    }

    #[test]
    fn a_claim_whose_reservation_has_ended_becomes_on_demand() {
        let mut claim = Claim { capacity_reservation: Some("cr-1".into()), ..Claim::default() };
        let labels = [(keys::CAPACITY_TYPE, keys::RESERVED), (keys::CAPACITY_RESERVATION[0], "cr-1")];
        claim.template.labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        copy(&mut claim, &Instance { state: InstanceState::Pending, ..running("one") });
        assert!(claim.capacity_reservation.is_some());
        copy(&mut claim, &running("one"));
        assert_eq!(claim.capacity_reservation, None);
        assert_eq!(claim.template.labels, [(keys::CAPACITY_TYPE.into(), keys::ON_DEMAND.into())].into());
    }
}
