//! Node selectors and required node affinity.

use crate::model::{LabelSource, NodeTerm, Shape};

/// Whether the node meets the pod's node selector and required affinity. `name` is `None` for a node that does not
/// exist yet, which no term can ask for by name.
pub fn matches_node(shape: &Shape, labels: &impl LabelSource, name: Option<&str>) -> bool {
    matches_any(&shape.node_terms, labels, name)
}

/// Whether the node matches one of the terms. With no terms, any node matches.
pub fn matches_any(terms: &[NodeTerm], labels: &impl LabelSource, name: Option<&str>) -> bool {
    let matches = |term: &NodeTerm| term.labels.matches(labels) && term.name.iter().all(|wanted| wanted.admits(name));
    terms.is_empty() || terms.iter().any(matches)
}
