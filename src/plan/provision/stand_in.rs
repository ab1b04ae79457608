//! Shapes that are planned in place of real ones, to make the planner obey a rule that the pods do not state.

use crate::model::{NodeTerm, Requirement, Shape, Spec};

/// The shape with one more requirement of its node. Its spread still counts the nodes that the real pods accept.
pub(super) fn stand_in(shape: &Shape, key: &str, requirement: Requirement) -> Shape {
    let stated_node_terms = shape.stated_node_terms.clone().or_else(|| Some(shape.node_terms.clone()));
    Shape::new(requiring(Spec { stated_node_terms, ..shape.spec().clone() }, key, requirement))
}

pub(super) fn requiring(mut spec: Spec, key: &str, requirement: Requirement) -> Spec {
    if spec.node_terms.is_empty() {
        spec.node_terms.push(NodeTerm::default());
    }
    spec.node_terms.iter_mut().for_each(|term| term.labels.add(key, requirement.clone()));
    spec
}
