//! Builds the pods of one app.

use std::sync::Arc;

use tenon::model::{
    AffinityTerm, HostPort, NodeTerm, Owner, PodSelector, PodSet, Requirement, Requirements, Resources, Role, Shape,
    Spec, Spread, Toleration, Weighted, keys,
};

use crate::cluster::labels;

#[derive(Clone)]
pub struct Pods {
    pub spec: Spec,
    pub count: u32,
}

/// Each has the label `app`, and asks for twice as many MiB as thousandths of a core.
pub fn pods(app: &str, count: u32, milli_cpus: i64) -> Pods {
    let spec = Spec {
        namespace: "default".into(),
        owner: Some(Owner { kind: "ReplicaSet".into(), name: app.into(), uid: app.into() }),
        labels: labels(&[("app", app)]),
        scheduler: "default-scheduler".into(),
        requests: Resources::from_iter([(keys::CPU, milli_cpus), (keys::MEMORY, milli_cpus << 21), (keys::PODS, 1)]),
        ..Spec::default()
    };
    Pods { spec, count }
}

pub fn selector(key: &str, value: &str) -> PodSelector {
    Some(Requirements::from(&labels(&[(key, value)])))
}

pub fn node_term(key: &str, requirement: Requirement) -> NodeTerm {
    NodeTerm { labels: Requirements::from_iter([(key, requirement)]), name: None }
}

pub fn pod_term(topology_key: &str, app: &str) -> AffinityTerm {
    let (selector, namespaces) = (selector("app", app), ["default".into()].into());
    AffinityTerm { topology_key: topology_key.into(), selector, namespaces, namespace_selector: None }
}

impl Pods {
    pub fn with(mut self, change: impl FnOnce(&mut Spec)) -> Self {
        change(&mut self.spec);
        self
    }

    pub fn request(self, resource: &str, amount: i64) -> Self {
        self.with(|spec| spec.requests.set(resource, amount))
    }

    pub fn priority(self, priority: i32) -> Self {
        self.with(|spec| spec.priority = priority)
    }

    /// Adds a term, of which one must match.
    pub fn on(self, key: &str, values: &[&str]) -> Self {
        self.with(|spec| spec.node_terms.push(node_term(key, Requirement::one_of(values.iter().copied()))))
    }

    pub fn rather_on(self, weight: i32, key: &str, value: &str) -> Self {
        let term = node_term(key, Requirement::one_of([value]));
        self.with(|spec| spec.preferred_nodes.push(Weighted { weight, term }))
    }

    pub fn tolerate(self, key: &str) -> Self {
        self.with(|spec| spec.tolerations.push(Toleration { key: Some(key.into()), ..Toleration::default() }))
    }

    pub fn port(self, address: Option<&str>, port: u16) -> Self {
        let port = HostPort { address: address.map(Into::into), protocol: "TCP".into(), port };
        self.with(|spec| spec.host_ports.push(port))
    }

    pub fn volume(self, claim: &str) -> Self {
        self.with(|spec| spec.volume_claims.push(claim.into()))
    }

    pub fn near(self, topology_key: &str, app: &str) -> Self {
        self.with(|spec| spec.affinity.push(pod_term(topology_key, app)))
    }

    pub fn away_from(self, topology_key: &str, app: &str) -> Self {
        self.with(|spec| spec.anti_affinity.push(pod_term(topology_key, app)))
    }

    /// A required spread of the app's own pods, with Kubernetes' defaults, then changed.
    pub fn spread_with(self, topology_key: &str, change: impl FnOnce(&mut Spread)) -> Self {
        let mut spread = Spread {
            topology_key: topology_key.into(),
            max_skew: 1,
            min_domains: 1,
            required: true,
            selector: selector("app", &self.spec.labels["app"]),
            honors_node_affinity: true,
            honors_taints: false,
        };
        change(&mut spread);
        self.with(|spec| spec.spread.push(spread))
    }

    pub fn spread(self, topology_key: &str) -> Self {
        self.spread_with(topology_key, |_| {})
    }

    pub fn rather_spread(self, topology_key: &str) -> Self {
        self.spread_with(topology_key, |spread| spread.required = false)
    }

    pub fn daemon(self) -> Arc<Shape> {
        self.with(|spec| spec.role = Role::Daemon).build().shape
    }

    pub fn build(self) -> PodSet {
        PodSet { shape: Arc::new(Shape::new(self.spec)), count: self.count }
    }
}
