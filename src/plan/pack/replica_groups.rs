//! Keeps the replicas of a workload from all being in one bin.

use std::collections::{BTreeMap, BTreeSet};

use super::parts::Part;
use super::polish::Polisher;
use super::{Bin, Problem, ReplicaGroup, Work};
use crate::plan::ledger::Ledger;

/// How often to try separating one group at no cost, before settling for the cheapest way found.
const TRIES: usize = 24;

/// Makes it a rule that none of the chosen groups is wholly in one bin. Returns whether any group was chosen.
pub fn forbid_single_bin(problem: &mut Problem, is_chosen: impl Fn(ReplicaGroup) -> bool) -> bool {
    let mut any = false;
    for item in &mut problem.items {
        if let Some(group) = item.replica_group.filter(|group| is_chosen(*group)) {
            item.node_counts.join(group.topology_group);
            item.node_counts.limit(group.topology_group, group.size - 1);
            any = true;
        }
    }
    any
}

/// Separates the groups one by one, as far as `max_premium` pays for it. A group that is separated stays so.
pub fn separate(part: &mut Part, values: &[f64], max_premium: &mut u64, ledger: &mut Ledger, work: &mut Work) {
    let mut whole: BTreeSet<_> = part.bins.iter().flat_map(|bin| whole_in(&part.problem, bin)).collect();
    for group in whole.clone() {
        if work.is_spent() {
            return;
        }
        whole.remove(&group);
        let mut constrained = part.problem.clone();
        forbid_single_bin(&mut constrained, |group| !whole.contains(&group));
        work.spend(20 * constrained.items.len());
        let mut polisher = Polisher::new(&constrained, values, ledger, work);
        let is_holder = |bin: &Bin| whole_in(&constrained, bin).any(|it| it == group);
        let mut bins = part.bins.clone();
        let mut best = None;
        let mut most = *max_premium;
        for _ in 0..TRIES {
            let Some(holder) = bins.iter().rposition(is_holder) else { break };
            let ruined = polisher.ruin(&mut bins, holder);
            let cost = constrained.cost(&ruined);
            let new = polisher.recreate(&ruined, cost + most);
            let premium = new.as_ref().map(|new| constrained.cost(new).saturating_sub(cost));
            best = new.map(|new| [bins.as_slice(), &new].concat()).or(best);
            polisher.restore(&mut bins, ruined);
            match premium {
                Some(0) => break,
                Some(premium) => most = premium - 1,
                None => {}
            }
        }
        let is_separated =
            !bins.iter().any(is_holder) || best.is_some_and(|best| part.adopt(best, max_premium, ledger));
        if !is_separated {
            whole.insert(group);
        }
    }
}

fn whole_in(problem: &Problem, bin: &Bin) -> impl Iterator<Item = ReplicaGroup> {
    let mut counts = BTreeMap::<ReplicaGroup, u32>::new();
    for (item, count) in &bin.contents {
        if let Some(group) = problem.items[*item].replica_group {
            *counts.entry(group).or_default() += count;
        }
    }
    counts.into_iter().filter(|(group, count)| *count == group.size).map(|(group, _)| group)
}
