//! Gives a group of pods room for all that it needs, or for none.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{GroupKind, Plan, PodGroup, PodSet, Snapshot, Unplaced};

/// How many groups are withdrawn one at a time, as each may make room for another. After that, all that fail go at
/// once.
const SINGLE_WITHDRAWALS: usize = 8;

/// Leaves out the gangs that lack pods, and plans again without each group that the plan serves only in part.
pub fn whole_or_not_at_all(snapshot: &Snapshot, mut plan_for: impl FnMut(&Snapshot) -> Plan) -> Plan {
    let members = members(snapshot);
    let incomplete = incomplete(snapshot, &members);
    let (mut snapshot, mut withdrawn) = (Cow::Borrowed(snapshot), Vec::new());
    for (group, reason) in &incomplete {
        withdrawn.extend(withdraw(snapshot.to_mut(), group, reason));
    }
    let (mut rounds, mut failed) = (0, BTreeSet::new());
    loop {
        let mut plan = plan_for(&snapshot);
        let failures = failures(&snapshot, &members, &plan);
        let served_in_part = failures.iter().filter(|(group, it)| it.missing < members[*group].pending);
        let Some((worst, _)) = served_in_part.min_by_key(|(_, it)| (it.priority, Reverse(it.missing))) else {
            plan.unplaced.extend(withdrawn);
            plan.failed_groups = failed.into_iter().chain(failures.keys().cloned()).collect();
            return plan;
        };
        rounds += 1;
        for (group, failure) in failures.iter().filter(|(group, _)| rounds > SINGLE_WITHDRAWALS || *group == worst) {
            let needed = snapshot.group_minimums.get(group).map_or("all its".to_owned(), ToString::to_string);
            let reason = format!(
                "group {} gets room for {needed} pods or none, and one has none: {}",
                group.name, failure.reason
            );
            withdrawn.extend(withdraw(snapshot.to_mut(), group, &reason));
            failed.insert(group.clone());
        }
    }
}

/// How many pods of a group there are.
#[derive(Clone, Copy, Default)]
struct Members {
    pending: u32,
    on_hosts: u32,
}

/// For each group that has pending pods.
fn members(snapshot: &Snapshot) -> BTreeMap<PodGroup, Members> {
    let mut members = BTreeMap::<_, Members>::new();
    for (group, pods) in snapshot.pending.iter().filter_map(with_group) {
        members.entry(group).or_default().pending += pods.count;
    }
    // Only a minimum is compared with the pods that have room, and a large cluster takes long to walk.
    let hosts = snapshot.hosts.iter().take_while(|_| !snapshot.group_minimums.is_empty());
    for (group, pods) in hosts.flat_map(|host| &host.pods).filter_map(with_group) {
        members.entry(group).and_modify(|it| it.on_hosts += pods.count);
    }
    members
}

fn with_group(pods: &PodSet) -> Option<(PodGroup, &PodSet)> {
    Some((PodGroup::of(&pods.shape)?, pods))
}

/// The gangs that have fewer pods than their minimum, each with the reason that its pods are given.
fn incomplete(snapshot: &Snapshot, members: &BTreeMap<PodGroup, Members>) -> Vec<(PodGroup, String)> {
    let lacking = members.iter().filter_map(|(group, it)| {
        let count = snapshot.group_minimums.get(group)?.checked_sub(it.pending + it.on_hosts).filter(|it| *it > 0)?;
        Some((group.clone(), format!("group {} waits for {count} more pod(s) before it gets nodes", group.name)))
    });
    lacking.collect()
}

fn withdraw(snapshot: &mut Snapshot, group: &PodGroup, reason: &str) -> Vec<Unplaced> {
    let pods = snapshot.pending.extract_if(.., |pods| PodGroup::of(&pods.shape).as_ref() == Some(group));
    pods.map(|pods| Unplaced { pods, reason: reason.to_owned() }).collect()
}

/// The pods of one group that a plan leaves out.
struct Failure {
    priority: i32,
    missing: u32,
    reason: String,
}

/// The groups that cannot do without the pods that the plan leaves out.
fn failures(snapshot: &Snapshot, members: &BTreeMap<PodGroup, Members>, plan: &Plan) -> BTreeMap<PodGroup, Failure> {
    let mut failures = BTreeMap::new();
    for Unplaced { pods, reason } in &plan.unplaced {
        let Some(group) = PodGroup::of(&pods.shape) else { continue };
        let new = || Failure { priority: pods.shape.priority, missing: 0, reason: reason.clone() };
        failures.entry(group).or_insert_with(new).missing += pods.count;
    }
    failures.retain(|group, failure| match (snapshot.group_minimums.get(group), members[group]) {
        (Some(minimum), Members { pending, on_hosts }) => on_hosts + pending - failure.missing < *minimum,
        // Volcano puts any pod into a group, so a PodGroup without a minimum does not say that all are needed.
        (None, _) => matches!(group.kind, GroupKind::Tenon | GroupKind::ProvisioningRequest),
    });
    failures
}
