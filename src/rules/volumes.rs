//! Volumes tie a pod to the nodes that can reach them, and count against their driver's attach limit. Pods that share
//! a `ReadWriteOnce` volume have to share a node too.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::{Access, Name, NodeTerm, PodSet, Shape, Snapshot, Volume, Volumes};

/// Each volume's node affinity, by claim name, or why no node can help the pod.
pub fn affinities<'a>(pod: &'a Shape, snapshot: &'a Snapshot) -> Result<Vec<(&'a Name, &'a [NodeTerm])>, String> {
    let is_taken = |claim: &Name| {
        let mut others = snapshot.hosts.iter().flat_map(|host| &host.pods).map(|pods| &pods.shape);
        others.any(|other| other.namespace == pod.namespace && other.volume_claims.contains(claim))
    };
    let affinity = |claim: &'a Name| match find(pod, claim, &snapshot.volumes) {
        Some(Volume::Usable { access: Access::OnePod, .. }) if is_taken(claim) => Err(why_taken(claim)),
        Some(Volume::Usable { node_terms, .. }) => Ok((claim, node_terms.as_slice())),
        Some(Volume::Unusable(reason)) => Err(format!("its volume claim {claim} {reason}")),
        None => Err(format!("its volume claim {claim} does not exist")),
    };
    pod.volume_claims.iter().map(affinity).collect()
}

/// Why a pod cannot have a `ReadWriteOncePod` claim.
pub fn why_taken(claim: &str) -> String {
    format!("its volume claim {claim} is ReadWriteOncePod, and another pod has it")
}

/// The `ReadWriteOnce` claims that a pending pod shares with other pods, by namespace and name.
pub type SharedClaims<'a> = BTreeMap<(&'a Name, &'a Name), Sharers>;

/// How many pods use one claim.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sharers {
    pub pending: u32,
    pub placed: u32,
}

pub fn shared_claims(Snapshot { pending, hosts, volumes, .. }: &Snapshot) -> SharedClaims<'_> {
    let mut shared = SharedClaims::new();
    for PodSet { shape, count } in pending {
        for claim in claims_with(Access::OneNode, shape, volumes) {
            shared.entry((&shape.namespace, claim)).or_default().pending += count;
        }
    }
    let has_any = !shared.is_empty();
    for PodSet { shape, count } in hosts.iter().take_while(|_| has_any).flat_map(|host| &host.pods) {
        for claim in &shape.volume_claims {
            shared.entry((&shape.namespace, claim)).and_modify(|sharers| sharers.placed += count);
        }
    }
    shared.retain(|_, sharers| sharers.pending + sharers.placed > 1);
    shared
}

/// The names of the pod's claims whose volumes have this access mode.
pub fn claims_with<'a>(wanted: Access, pod: &'a Shape, volumes: &Volumes) -> impl Iterator<Item = &'a Name> {
    let has_mode = move |claim: &&Name| match find(pod, claim, volumes) {
        Some(Volume::Usable { access, .. }) => *access == wanted,
        _ => false,
    };
    pod.volume_claims.iter().filter(has_mode).unique()
}

/// The driver whose attach limit the pod's claim counts against.
pub fn driver<'a>(pod: &Shape, claim: &Name, volumes: &'a Volumes) -> Option<&'a Name> {
    match find(pod, claim, volumes)? {
        Volume::Usable { driver, .. } => driver.as_ref(),
        Volume::Unusable(_) => None,
    }
}

/// How many volumes each driver attaches for these pods. A volume that they share is attached once.
pub fn attachments<'a>(pods: impl IntoIterator<Item = &'a Shape>, volumes: &'a Volumes) -> BTreeMap<&'a Name, u32> {
    let claims = pods.into_iter().flat_map(|pod| pod.volume_claims.iter().map(move |claim| (pod, claim)));
    let attached: BTreeSet<_> =
        claims.filter_map(|(pod, claim)| Some((driver(pod, claim, volumes)?, &pod.namespace, claim))).collect();
    let mut counts = BTreeMap::new();
    for (driver, ..) in attached {
        *counts.entry(driver).or_default() += 1;
    }
    counts
}

fn find<'a>(pod: &Shape, claim: &Name, volumes: &'a Volumes) -> Option<&'a Volume> {
    volumes.get(&(pod.namespace.clone(), claim.clone()))
}
