//! Takes over a claim that another controller launched, and that names its instance only by provider ID.

use super::save;
use crate::api;
use crate::decide::{Pass, Report, Requeue, Subject};
use crate::model::keys;
use crate::store::ClaimWithNode;

/// Differs from every revision that a provider gives.
const EARLIER_REVISION: &str = "earlier";

/// `None` if the claim needs no adoption, or has neither an instance nor a working node to protect.
pub(super) fn decide(pass: &mut Pass, ClaimWithNode { claim, node, pool, .. }: &ClaimWithNode) -> Option<Requeue> {
    let provider_id = claim.status.provider_id.as_ref().filter(|_| claim.instance_id.is_none())?;
    match pass.memory.collected.to_adopt.get(&claim.id).cloned() {
        // The garbage collector's next list of instances will tell, and wake the claim.
        None => {}
        Some(Some(instance)) => {
            save(pass, claim, |claim| {
                claim.instance_id = Some(instance.id.clone());
                // The pool and the class are taken as they are now, so that only later edits drift the node, and those
                // that Karpenter had found and not yet acted on.
                let drift = claim.status.drifted.as_ref().map(|it| it.reason.to_string());
                let is_outdated = drift == Some(api::claim::pool_drift_reason(claim.id.generation));
                let current = pool.as_ref().and_then(|pool| pool.template.fingerprint);
                let then = current.map(|hash| if is_outdated { !hash } else { hash });
                claim.template.fingerprint = claim.template.fingerprint.or(then);
                claim.class_revision = match drift.as_deref() {
                    Some(keys::CLASS_DRIFT) => Some(EARLIER_REVISION.into()),
                    _ => instance.class_revision.clone(),
                };
            });
            pass.report(Report::Adopted { claim: claim.id.clone(), instance: instance.id });
        }
        Some(None) => {
            node.as_ref().filter(|node| node.ready)?;
            let note = format!(
                "the provider lists no instance {provider_id} in this cluster, so Tenon leaves the node alone; check --cluster-name"
            );
            pass.report(Report::Problem(Subject::Claim(claim.clone()), "InstanceNotFound", note));
        }
    }
    Some(Requeue::ON_CHANGE)
}
