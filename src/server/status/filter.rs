//! Narrows the nodes on the status page down, by what its form sends.

use serde::Deserialize;

use crate::api::report::{Node, NodeState};

/// The values of `show`, each with its words in the form.
pub(super) const CHOICES: [(&str, &str); 5] = [
    ("", "All nodes"),
    ("drifted", "Drifted"),
    ("draining", "Being removed"),
    ("unready", "Not ready"),
    ("idle", "Under half full"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    /// Words that must each be in a name of the node's: its own, or that of its claim, pool, type, zone or a workload.
    pub search: String,
    pub show: String,
}

impl Filter {
    pub fn passes(&self, node: &Node) -> bool {
        let described = [&node.claim, &node.pool, &node.instance_type, &node.zone, &node.capacity_type];
        let names = described.into_iter().flatten().chain([&node.name]).map(|it| it.as_str());
        let names = names.chain(node.workloads.iter().map(|it| it.name.as_str()));
        let has = |word: &str| names.clone().any(|name| name.to_lowercase().contains(word));
        let is_shown = match self.show.as_str() {
            "drifted" => node.drift.is_some(),
            "draining" => node.state == NodeState::Removing,
            "unready" => !matches!(node.state, NodeState::Ready | NodeState::Removing),
            "idle" => node.cpu.percent().max(node.memory.percent()) < 50.0,
            _ => true,
        };
        is_shown && self.search.to_lowercase().split_whitespace().all(has)
    }
}
