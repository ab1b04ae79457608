//! Shapes that are planned in place of real ones, to make the planner obey a rule that the pods do not state.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::{Plan, PodSet, Shape, ShapeKey, Snapshot, Spec, Unplaced};

/// The shape's spec, to be narrowed to fewer nodes. Its spread still counts the nodes that the real pods accept.
pub(super) fn stand_in(shape: &Shape) -> Spec {
    let stated_node_terms = shape.stated_node_terms.clone().or_else(|| Some(shape.node_terms.clone()));
    Spec { stated_node_terms, ..shape.spec().clone() }
}

/// By the key of each stand-in: the real shape, and the rule that the stand-in adds, in words.
#[derive(Default)]
pub(super) struct StandIns(BTreeMap<ShapeKey, (Arc<Shape>, String)>);

impl StandIns {
    /// `rule` goes before the reason if such pods get no place.
    pub fn add(&mut self, real: &Arc<Shape>, stand_in: Spec, rule: &str) -> Arc<Shape> {
        let stand_in = Arc::new(Shape::new(stand_in));
        self.0.insert(stand_in.key, (real.clone(), rule.to_owned()));
        stand_in
    }

    /// Has `place` plan these pods in place of the snapshot's own, and puts the real shapes back into its plan.
    pub fn plan(&self, snapshot: &Snapshot, pending: Vec<PodSet>, place: impl FnOnce(&Snapshot) -> Plan) -> Plan {
        let mut snapshot = Cow::Borrowed(snapshot);
        if !self.0.is_empty() {
            snapshot.to_mut().pending = PodSet::merged(pending);
            for host in &mut snapshot.to_mut().hosts {
                let barred = self.0.iter().filter(|(_, (real, _))| host.barred.contains(&real.key));
                host.barred.extend(barred.map(|(key, _)| *key).collect_vec());
            }
        }
        let plan = place(&snapshot);
        if self.0.is_empty() { plan } else { self.restore(plan) }
    }

    fn restore(&self, mut plan: Plan) -> Plan {
        let real =
            |PodSet { shape, count }| PodSet { shape: self.0.get(&shape.key).map_or(shape, |it| it.0.clone()), count };
        let launched = plan.launches.iter_mut().map(|launch| &mut launch.pods);
        for pods in launched.chain(plan.placements.iter_mut().map(|placement| &mut placement.pods)) {
            *pods = PodSet::merged(pods.drain(..).map(real));
        }
        // If pods without the rule are left over too, the rule is not what stops them, and their reason is told.
        let rule = |it: &Unplaced| self.0.get(&it.pods.shape.key).map_or("", |(_, rule)| rule);
        let mut unplaced = Vec::<Unplaced>::new();
        for left in plan.unplaced.into_iter().sorted_by_key(|it| !rule(it).is_empty()) {
            let reason = [rule(&left), &left.reason].into_iter().filter(|part| !part.is_empty()).join("; ");
            let pods = real(left.pods);
            match unplaced.iter_mut().find(|it| it.pods.shape.key == pods.shape.key) {
                Some(others) => others.pods.count += pods.count,
                None => unplaced.push(Unplaced { pods, reason }),
            }
        }
        Plan { unplaced, ..plan }
    }
}
