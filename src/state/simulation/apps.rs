//! The workloads, and their controllers.

use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;

use crate::model::fixtures::replica;
use crate::model::{AffinityTerm, Labels, Pod, Requirements, Shape, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    OnePerNode,
    /// Under a PodDisruptionBudget with `maxUnavailable: 1`.
    Budgeted,
    /// Annotated `do-not-disrupt`.
    Protected,
}

pub struct App {
    pub name: String,
    pub kind: Kind,
    peak: u32,
    size: (i64, i64),
    pub revision: u32,
    /// Each ReplicaSet with its replicas, newest last.
    pub sets: Vec<(Arc<Shape>, usize)>,
}

/// What a controller does next.
pub enum Order {
    Create(Arc<Shape>),
    Delete(Pod),
}

pub fn generate(rng: &mut Rng) -> Vec<App> {
    use Kind::{Budgeted, OnePerNode, Plain, Protected};
    let mix = [
        (Plain, 30),
        (Plain, 14),
        (Plain, 6),
        (Plain, 2),
        (Plain, 1),
        (Plain, 1),
        (OnePerNode, 3),
        (Budgeted, 10),
        (Protected, 1),
    ];
    let app = |(index, (kind, peak)): (usize, (Kind, u32))| {
        let millicpus = 250 * rng.i64(1..8);
        let size = (millicpus, millicpus * rng.i64(1..5));
        let mut app = App { name: format!("app{index}"), kind, peak, size, revision: 0, sets: Vec::new() };
        app.roll_out();
        app
    };
    mix.into_iter().enumerate().map(app).collect()
}

impl App {
    pub fn selector(&self) -> Option<Requirements> {
        Some(Requirements::from(&Labels::from([("app".into(), self.name.as_str().into())])))
    }

    pub fn has(&self, pod: &Pod) -> bool {
        pod.shape.labels["app"] == self.name
    }

    pub fn wanted(&self) -> usize {
        self.sets.last().map_or(1, |(_, replicas)| *replicas)
    }

    pub fn scale(&mut self, load: f64) {
        self.sets.last_mut().unwrap().1 = (f64::from(self.peak) * load).ceil() as usize;
    }

    pub fn roll_out(&mut self) {
        self.revision += 1;
        let mut spec = replica(&self.name, self.revision, self.size.0, self.size.1);
        if self.kind == Kind::OnePerNode {
            let (topology_key, namespaces) = (keys::HOSTNAME.into(), [spec.namespace.clone()].into());
            let term = AffinityTerm { topology_key, selector: self.selector(), namespaces, namespace_selector: None };
            spec.anti_affinity.push(term);
        }
        self.sets.push((Arc::new(Shape::new(spec)), self.wanted()));
    }

    /// Older ReplicaSets are emptied once the newest is ready. Unready pods are the first to be scaled away.
    pub fn reconcile(&mut self, pods: &[Pod]) -> Vec<Order> {
        let of = |shape: &Shape| {
            pods.iter().filter(|pod| pod.shape.key == shape.key && pod.deleted_at.is_none()).collect_vec()
        };
        let ((newest, wanted), older) = self.sets.split_last_mut().unwrap();
        if of(newest).iter().filter(|pod| pod.ready).count() >= *wanted {
            older.iter_mut().for_each(|(_, replicas)| *replicas = 0);
        }
        let mut orders = Vec::new();
        for (shape, wanted) in &self.sets {
            let live = of(shape);
            orders.extend((live.len()..*wanted).map(|_| Order::Create(shape.clone())));
            let surplus = live.into_iter().sorted_by_key(|pod| !pod.ready).skip(*wanted);
            orders.extend(surplus.cloned().map(Order::Delete));
        }
        self.sets.retain(|(_, replicas)| *replicas > 0);
        orders
    }
}
