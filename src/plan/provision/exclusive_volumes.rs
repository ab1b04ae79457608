//! Of the pending pods that share a `ReadWriteOncePod` claim, only one can run, and so only one is planned.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::{Access, Plan, PodSet, Shape, ShapeKey, Snapshot, Unplaced};
use crate::rules;

/// How many of the pods that want one claim are tried in turn.
const MOST_TRIES: usize = 3;

/// Has `place` plan one pod for each such claim. If that pod finds no place, another gets its turn.
pub fn one_pod_each(snapshot: &Snapshot, mut place: impl FnMut(&Snapshot) -> Plan) -> Plan {
    let mut failed = BTreeSet::new();
    let mut tries = 0;
    loop {
        tries += 1;
        let (rest, set_aside) = set_aside(snapshot, &failed);
        let mut plan = place(&rest);
        let has_claim = |shape: &Shape| rules::claims_with(Access::OnePod, shape, &snapshot.volumes).next().is_some();
        let before = failed.len();
        failed.extend(plan.unplaced.iter().filter(|it| has_claim(&it.pods.shape)).map(|it| it.pods.shape.key));
        let may_another_run = failed.len() > before && set_aside.iter().any(|it| !failed.contains(&it.pods.shape.key));
        if may_another_run && tries < MOST_TRIES {
            continue;
        }
        for unplaced in set_aside {
            // If the one pod that was planned has no place either, its reason holds for all of its shape.
            match plan.unplaced.iter_mut().find(|it| it.pods.shape.key == unplaced.pods.shape.key) {
                Some(others) => others.pods.count += unplaced.pods.count,
                None => plan.unplaced.push(unplaced),
            }
        }
        return plan;
    }
}

/// Leaves each claim to one pod of the highest priority that has not `failed`, and returns the others as unplaced.
fn set_aside<'a>(snapshot: &'a Snapshot, failed: &BTreeSet<ShapeKey>) -> (Cow<'a, Snapshot>, Vec<Unplaced>) {
    let (mut rest, mut taken, mut unplaced) = (Cow::Borrowed(snapshot), BTreeSet::new(), Vec::new());
    let with_claims = snapshot.pending.iter().enumerate().filter(|(_, pods)| !pods.shape.volume_claims.is_empty());
    for (index, PodSet { shape, count }) in
        with_claims.sorted_by_key(|(_, it)| (failed.contains(&it.shape.key), Reverse(it.shape.priority), it.shape.key))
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
            let reason = rules::why_taken(name);
            unplaced.push(Unplaced { pods: PodSet { shape: shape.clone(), count: count - kept }, reason });
        }
    }
    (rest, unplaced)
}
