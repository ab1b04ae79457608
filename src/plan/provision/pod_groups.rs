//! Gives a group of pods room for all of them, or for none.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{Name, Plan, PodGroup, PodSet, Snapshot, Unplaced};

/// How many groups are withdrawn one at a time, as each may make room for another. After that, all that fail go at
/// once.
const SINGLE_WITHDRAWALS: usize = 8;

/// Plans again without each group that the plan serves only in part.
pub fn whole_or_not_at_all(snapshot: &Snapshot, mut plan_for: impl FnMut(&Snapshot) -> Plan) -> Plan {
    let (mut snapshot, mut withdrawn) = (Cow::Borrowed(snapshot), Vec::new());
    let mut rounds = 0;
    loop {
        let mut plan = plan_for(&snapshot);
        let failures = failures(&snapshot, &plan);
        let worst = failures.iter().filter(|it| it.placed > 0).min_by_key(|it| (it.priority, Reverse(it.missing)));
        let Some(worst) = worst else {
            plan.unplaced.extend(withdrawn);
            return plan;
        };
        rounds += 1;
        for failure in failures.iter().filter(|it| rounds > SINGLE_WITHDRAWALS || it.group() == worst.group()) {
            let reason = format!(
                "group {} gets room for all its pods or none, and one has none: {}",
                failure.name, failure.reason
            );
            let pods = snapshot.to_mut().pending.extract_if(.., |pods| failure.includes(pods));
            withdrawn.extend(pods.map(|pods| Unplaced { pods, reason: reason.clone() }));
        }
    }
}

/// A group with pods that the plan leaves out.
struct Failure {
    namespace: Name,
    name: Name,
    priority: i32,
    placed: u32,
    missing: u32,
    reason: String,
}

impl Failure {
    fn group(&self) -> PodGroup<'_> {
        PodGroup { namespace: &self.namespace, name: &self.name }
    }

    fn includes(&self, pods: &PodSet) -> bool {
        PodGroup::of(&pods.shape) == Some(self.group())
    }
}

fn failures(snapshot: &Snapshot, plan: &Plan) -> Vec<Failure> {
    let mut failures = BTreeMap::new();
    for Unplaced { pods, reason } in &plan.unplaced {
        let Some(group) = PodGroup::of(&pods.shape) else { continue };
        let new = || Failure {
            namespace: group.namespace.clone(),
            name: group.name.clone(),
            priority: pods.shape.priority,
            placed: 0,
            missing: 0,
            reason: reason.clone(),
        };
        failures.entry(group).or_insert_with(new).missing += pods.count;
    }
    let mut failures = failures.into_values().collect_vec();
    for failure in &mut failures {
        let pending: u32 = snapshot.pending.iter().filter(|pods| failure.includes(pods)).map(|pods| pods.count).sum();
        failure.placed = pending - failure.missing;
    }
    failures
}
