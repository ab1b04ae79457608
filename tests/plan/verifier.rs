//! Checks a plan by carrying it out, pod by pod, under kube-scheduler's filters. It uses nothing of `rules`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tenon::model::{
    Access, AffinityTerm, Effect, Host, InstanceType, Labels, Launch, Name, NodeTerm, Offering, Plan, PodSet,
    PoolState, Resources, Shape, Snapshot, Spread, Taint, Volume, keys,
};

/// Pods that are tied to one another may bind only in some orders, so several are tried.
const ORDERS: usize = 30;

/// `seed` picks each launch's candidate, as a provider may, and the order of binding.
pub fn verify(snapshot: &Snapshot, plan: &Plan, seed: u64) -> Result<(), String> {
    accounts_for_every_pod(snapshot, plan)?;
    snapshot.pools.iter().try_for_each(|pool| keeps_limits(pool, plan))?;
    carry_out(snapshot, plan, seed).map(drop)
}

/// The cluster after the plan.
pub fn carry_out<'a>(snapshot: &'a Snapshot, plan: &'a Plan, seed: u64) -> Result<Cluster<'a>, String> {
    let mut rng = Rng::with_seed(seed);
    let mut cluster = Cluster { snapshot, nodes: snapshot.hosts.iter().map(Node::existing).collect() };
    let mut queue = Vec::new();
    for placement in &plan.placements {
        let index = snapshot.hosts.iter().position(|host| host.id == placement.host).ok_or("no such host")?;
        let host = &snapshot.hosts[index];
        if !host.open || placement.pods.iter().any(|pods| host.barred.contains(&pods.shape.key)) {
            return Err(format!("{} takes no such pods", host.id));
        }
        queue.extend(each_pod(&placement.pods).map(|pod| (pod, index)));
    }
    for launch in &plan.launches {
        let mut candidates =
            (0..launch.candidates.len()).map(|it| cluster.launched(launch, it)).collect::<Result<Vec<_>, _>>()?;
        if !(1..=60).contains(&candidates.len()) || launch.pods.is_empty() {
            return Err(format!("a launch has {} candidates for {} shapes", candidates.len(), launch.pods.len()));
        }
        queue.extend(each_pod(&launch.pods).map(|pod| (pod, cluster.nodes.len())));
        cluster.nodes.push(candidates.swap_remove(rng.usize(..candidates.len())));
    }

    let mut outcome = Err(String::new());
    for order in 0..ORDERS {
        rng.shuffle(&mut queue);
        // The extender holds a pod back for those whose spread counts it, so every second order has those first.
        queue.sort_by_key(|(pod, _)| (order % 2 == 1 && pod.spread.is_empty(), -pod.priority));
        outcome = outcome.or_else(|_| cluster.clone().bind_all(queue.clone()));
    }
    outcome
}

fn each_pod(pods: &[PodSet]) -> impl Iterator<Item = &Shape> {
    pods.iter().flat_map(|pods| std::iter::repeat_n(&*pods.shape, pods.count as usize))
}

fn accounts_for_every_pod(snapshot: &Snapshot, plan: &Plan) -> Result<(), String> {
    let launched = plan.launches.iter().flat_map(|it| &it.pods);
    let placed = plan.placements.iter().flat_map(|it| &it.pods);
    let mut balance: BTreeMap<_, i64> = snapshot.pending.iter().map(|it| (it.shape.key, it.count.into())).collect();
    for pods in launched.chain(placed).chain(plan.unplaced.iter().map(|it| &it.pods)) {
        *balance.entry(pods.shape.key).or_default() -= i64::from(pods.count);
    }
    if balance.values().all(|count| *count == 0) { Ok(()) } else { Err(format!("pods lost or doubled: {balance:?}")) }
}

/// What is left of each limit if the provider picks the largest candidate every time.
pub fn headroom<'a>(state: &'a PoolState, plan: &Plan) -> BTreeMap<&'a Name, i64> {
    let left = |(resource, limit): (&'a Name, &i64)| {
        let largest = |launch: &Launch| {
            let types = launch.candidates.iter().filter_map(|id| state.catalog.find(id));
            types.map(|(it, _)| charge(it, resource)).max().unwrap_or(0)
        };
        let launched: i64 = plan.launches.iter().filter(|it| it.pool == state.pool.id).map(largest).sum();
        (resource, (limit - state.usage.get(resource)).max(0) - launched)
    };
    state.pool.limits.iter().map(left).collect()
}

pub fn charge(instance_type: &InstanceType, resource: &str) -> i64 {
    if resource == keys::NODES { 1 } else { instance_type.capacity.get(resource) }
}

fn keeps_limits(state: &PoolState, plan: &Plan) -> Result<(), String> {
    let exceeded = headroom(state, plan).into_iter().find(|(_, left)| *left < 0);
    exceeded.map_or(Ok(()), |(resource, _)| Err(format!("{} exceeds its limit on {resource}", state.pool.id)))
}

#[derive(Clone)]
pub struct Cluster<'a> {
    snapshot: &'a Snapshot,
    pub nodes: Vec<Node<'a>>,
}

#[derive(Clone)]
pub struct Node<'a> {
    name: Name,
    labels: Labels,
    taints: Vec<Taint>,
    allocatable: &'a Resources,
    attach_limits: &'a BTreeMap<Name, u32>,
    running: Vec<&'a Shape>,
    terminating: Vec<&'a Shape>,
}

impl<'a> Node<'a> {
    fn existing(host: &'a Host) -> Self {
        Self {
            name: host.node_name.clone().unwrap_or_default(),
            labels: (*host.labels).clone(),
            taints: host.taints.clone(),
            allocatable: &host.allocatable,
            attach_limits: &host.attach_limits,
            running: each_pod(&host.pods).collect(),
            terminating: each_pod(&host.leaving).collect(),
        }
    }

    fn pods(&self) -> impl Iterator<Item = &'a Shape> {
        self.running.iter().chain(&self.terminating).copied()
    }

    fn matches(&self, terms: &[NodeTerm]) -> bool {
        let by_name = |term: &NodeTerm| term.name.as_ref().is_none_or(|it| it.admits(Some(&self.name)));
        terms.is_empty() || terms.iter().any(|term| term.labels.matches(&self.labels) && by_name(term))
    }

    fn is_tolerated_by(&self, pod: &Shape) -> bool {
        let mut hard =
            self.taints.iter().filter(|taint| matches!(taint.effect, Effect::NoSchedule | Effect::NoExecute));
        hard.all(|taint| pod.tolerations.iter().any(|it| it.tolerates(taint)))
    }

    fn shares(&self, key: &Name, other: &Self) -> bool {
        self.labels.contains_key(key) && self.labels.get(key) == other.labels.get(key)
    }
}

impl<'a> Cluster<'a> {
    fn launched(&self, launch: &Launch, candidate: usize) -> Result<Node<'a>, String> {
        let state = self.snapshot.pools.iter().find(|it| it.pool.id == launch.pool).ok_or("no such pool")?;
        let id = &launch.candidates[candidate];
        let (instance_type, offering) = state.catalog.find(id).ok_or("no such offering")?;
        if candidate == 0 && launch.price != offering.price {
            return Err(format!("{id} is wrongly priced"));
        }
        self.offered(state, instance_type, offering, &launch.labels)
            .ok_or(format!("{} cannot launch {id}", launch.pool))
    }

    /// A new node with its DaemonSet pods, if the pool can have it.
    pub fn offered(
        &self,
        state: &'a PoolState,
        it: &'a InstanceType,
        offering: &Offering,
        own: &Labels,
    ) -> Option<Node<'a>> {
        let (template, name) = (&state.pool.template, Name::from(format!("new-{}", self.nodes.len())));
        let mut labels = own.clone();
        labels.extend(it.node_labels(offering));
        labels.insert(keys::HOSTNAME.into(), name.clone());
        let is_allowed = offering.available
            && !self.snapshot.exhausted.contains_key(&it.offering_id(offering))
            && template.requirements.matches(&labels)
            && template.labels.iter().all(|(key, value)| labels.get(key) == Some(value));
        let taints = template.taints.iter().chain(&offering.taints).cloned().collect();
        let (allocatable, attach_limits) = (&it.allocatable, &it.attach_limits);
        let mut node = Node { name, labels, taints, allocatable, attach_limits, running: vec![], terminating: vec![] };
        let daemons = self.snapshot.daemons.iter().map(|daemon| &**daemon);
        node.running = daemons.filter(|it| node.matches(&it.node_terms) && node.is_tolerated_by(it)).collect();
        is_allowed.then_some(node)
    }

    fn bind_all(mut self, mut queue: Vec<(&'a Shape, usize)>) -> Result<Self, String> {
        while !queue.is_empty() {
            let (before, mut refusal) = (queue.len(), String::new());
            queue.retain(|(pod, node)| match self.filter(pod, *node) {
                Ok(()) => {
                    self.nodes[*node].running.push(pod);
                    false
                }
                Err(rule) => {
                    refusal = format!("{:?} cannot bind to {:?}: {rule}", pod.labels, self.nodes[*node].labels);
                    true
                }
            });
            if queue.len() == before {
                return Err(refusal);
            }
        }
        Ok(self)
    }

    /// Fails with the name of the rule.
    pub fn filter(&self, pod: &Shape, node: usize) -> Result<(), &'static str> {
        let node = &self.nodes[node];
        let has_room = |(name, amount): (&str, i64)| {
            amount + node.pods().map(|it| it.requests.get(name)).sum::<i64>() <= node.allocatable.get(name)
        };
        let mut ports = itertools::iproduct!(node.pods().flat_map(|it| &it.host_ports), &pod.host_ports);
        let ports_are_free = ports.all(|(a, b)| {
            (a.port, &a.protocol) != (b.port, &b.protocol) || a.address.iter().zip(&b.address).any(|(a, b)| a != b)
        });
        let verdicts = [
            ("taints", node.is_tolerated_by(pod)),
            ("node affinity", node.matches(&pod.node_terms)),
            ("resources", pod.requests.iter().all(has_room)),
            ("host ports", ports_are_free),
            ("volumes", self.volumes_allow(pod, node)),
            ("spread", pod.spread.iter().filter(|it| it.required).all(|it| self.spread_allows(pod, it, node))),
            ("affinity", self.affinity_allows(pod, node)),
            ("anti-affinity", self.anti_affinity_allows(pod, node)),
        ];
        verdicts.into_iter().find(|(_, passes)| !passes).map_or(Ok(()), |(rule, _)| Err(rule))
    }

    fn volumes_allow(&self, pod: &Shape, node: &Node) -> bool {
        let claims =
            |pod: &Shape| pod.volume_claims.iter().map(|it| (pod.namespace.clone(), it.clone())).collect::<Vec<_>>();
        let attached: BTreeSet<_> = node.pods().chain([pod]).flat_map(claims).collect();
        claims(pod).iter().all(|claim| {
            let Some(Volume::Usable { node_terms, driver, access }) = self.snapshot.volumes.get(claim) else {
                return false;
            };
            let mut holders = self.nodes.iter().filter(|it| it.running.iter().any(|pod| claims(pod).contains(claim)));
            let may_share = match access {
                Access::ManyNodes => true,
                // The scheduler would bind a pod to a second node, but it would never start there.
                Access::OneNode => holders.clone().count() == 0 || holders.any(|it| std::ptr::eq(it, node)),
                Access::OnePod => holders.count() == 0,
            };
            let is_alike = |it: &&(Name, Name)| {
                matches!(self.snapshot.volumes.get(*it), Some(Volume::Usable { driver: other, .. }) if other == driver)
            };
            let is_attached = node.pods().any(|pod| claims(pod).contains(claim));
            let limit = driver.as_ref().and_then(|driver| node.attach_limits.get(driver)).filter(|_| !is_attached);
            let is_within_limit = limit.is_none_or(|it| attached.iter().filter(is_alike).count() <= *it as usize);
            may_share && node.matches(node_terms) && is_within_limit
        })
    }

    fn spread_allows(&self, pod: &Shape, spread: &Spread, node: &Node) -> bool {
        let is_selected = |other: &Shape| {
            other.namespace == pod.namespace && spread.selector.as_ref().is_some_and(|it| it.matches(&other.labels))
        };
        let mut counts = BTreeMap::<&Name, usize>::new();
        for other in &self.nodes {
            if pod.spread.iter().all(|it| !it.required || other.labels.contains_key(&it.topology_key))
                && (!spread.honors_node_affinity || other.matches(&pod.node_terms))
                && (!spread.honors_taints || other.is_tolerated_by(pod))
            {
                let count = other.running.iter().filter(|it| is_selected(it)).count();
                *counts.entry(&other.labels[&spread.topology_key]).or_default() += count;
            }
        }
        let least = counts.values().min().filter(|_| counts.len() >= spread.min_domains as usize).unwrap_or(&0);
        let here = node.labels.get(&spread.topology_key).and_then(|domain| counts.get(domain));
        here.is_some_and(|here| here + usize::from(is_selected(pod)) <= least + spread.max_skew as usize)
    }

    fn affinity_allows(&self, pod: &Shape, node: &Node) -> bool {
        let is_wanted = |other: &Shape| pod.affinity.iter().all(|term| self.selects(term, other));
        let holders = || self.nodes.iter().filter(|it| it.pods().any(is_wanted));
        let terms = || pod.affinity.iter().map(|term| &term.topology_key);
        terms().all(|key| holders().any(|holder| node.shares(key, holder)))
            || (is_wanted(pod)
                && terms().all(|key| node.labels.contains_key(key) && holders().all(|it| !it.labels.contains_key(key))))
    }

    fn anti_affinity_allows(&self, pod: &Shape, node: &Node) -> bool {
        self.nodes.iter().all(|elsewhere| {
            let repels = |a: &Shape, b: &Shape| {
                a.anti_affinity.iter().any(|term| node.shares(&term.topology_key, elsewhere) && self.selects(term, b))
            };
            elsewhere.pods().all(|other| !repels(pod, other) && !repels(other, pod))
        })
    }

    fn selects(&self, term: &AffinityTerm, pod: &Shape) -> bool {
        let namespace = self.snapshot.namespaces.get(&pod.namespace).cloned().unwrap_or_default();
        (term.namespaces.contains(&pod.namespace) || term.namespace_selector.iter().any(|it| it.matches(&namespace)))
            && term.selector.iter().any(|it| it.matches(&pod.labels))
    }
}
