//! Takes over a claim that another controller launched, and that names its instance only by provider ID.

use super::save;
use crate::decide::{Pass, Report, Requeue, Subject};
use crate::store::ClaimWithNode;

/// `None` if the claim needs no adoption, or has neither an instance nor a working node to protect.
pub(super) fn decide(pass: &mut Pass, ClaimWithNode { claim, node, pool, .. }: &ClaimWithNode) -> Option<Requeue> {
    let provider_id = claim.status.provider_id.as_ref().filter(|_| claim.instance_id.is_none())?;
    match pass.memory.collected.to_adopt.get(&claim.id).cloned() {
        // The garbage collector's next list of instances will tell, and wake the claim.
        None => {}
        Some(Some(instance)) => {
            save(pass, claim, |claim| {
                claim.instance_id = Some(instance.clone());
                // The pool is taken as it is now, so that only later edits drift the node.
                let current = pool.as_ref().and_then(|pool| pool.template.fingerprint);
                claim.template.fingerprint = claim.template.fingerprint.or(current);
            });
            pass.report(Report::Adopted { claim: claim.id.clone(), instance });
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
