//! Of the pending pods that share a `ReadWriteOncePod` claim, only one can run, and so only one is planned.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::{Access, PodSet, Snapshot, Unplaced};
use crate::rules;

/// Leaves each such claim to one pod of the highest priority, and returns the others as unplaced.
pub fn set_aside(snapshot: &Snapshot) -> (Cow<'_, Snapshot>, Vec<Unplaced>) {
    let (mut rest, mut taken, mut unplaced) = (Cow::Borrowed(snapshot), BTreeSet::new(), Vec::new());
    let with_claims = snapshot.pending.iter().enumerate().filter(|(_, pods)| !pods.shape.volume_claims.is_empty());
    for (index, PodSet { shape, count }) in
        with_claims.sorted_by_key(|(_, it)| (Reverse(it.shape.priority), it.shape.key))
    {
        let claims = rules::claims_with(Access::OnePod, shape, &snapshot.volumes).map(|name| (&shape.namespace, name));
        let claims = claims.collect_vec();
        let (kept, (_, name)) = match (claims.iter().find(|claim| taken.contains(*claim)), claims.first()) {
            (Some(claim), _) => (0, claim),
            (None, Some(claim)) => (1, claim),
            (None, None) => continue,
        };
        taken.extend(claims.iter().copied().filter(|_| kept > 0));
        if *count > kept {
            rest.to_mut().pending[index].count = kept;
            let reason = format!("its volume claim {name} is ReadWriteOncePod, and another pod has it");
            unplaced.push(Unplaced { pods: PodSet { shape: shape.clone(), count: count - kept }, reason });
        }
    }
    (rest, unplaced)
}
