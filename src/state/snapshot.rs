//! The planner's view of the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Cluster, Steering};
use crate::model::{Host, Plan, PodSet, Pool, PoolState, ShapeKey, Snapshot};
use crate::plan::{self, disrupt::Exit};
use crate::steer::Fate;

impl Cluster {
    /// The pods that need room, less those for which a node was lately bought in vain.
    pub fn pending(&mut self, now: Timestamp) -> Vec<PodSet> {
        let mut pending = self.board.pending();
        pending.retain(|pods| !self.setbacks.is_shunned(pods.shape.key, now));
        pending
    }

    pub fn snapshot(&mut self, now: Timestamp) -> Snapshot {
        let pending = self.pending(now);
        let hosts = self.hosts();
        let mut usage = self.usage();
        let pools = self.pools().filter(|stored| self.why_idle(&stored.pool, now).is_none()).filter_map(|stored| {
            let mut catalog = self.pool_catalog(&stored.pool)?.clone();
            for (zone, _) in self.setbacks.avoided_zones(&stored.pool.id, now) {
                let offerings = Arc::make_mut(&mut catalog).types.iter_mut().flat_map(|it| &mut it.offerings);
                offerings.filter(|offering| offering.zone == *zone).for_each(|offering| offering.available = false);
            }
            Some(PoolState {
                catalog,
                usage: usage.remove(&stored.pool.id).unwrap_or_default(),
                pool: stored.pool.clone(),
            })
        });
        let placed = hosts.iter().flat_map(|host| host.pods.iter().chain(&host.leaving));
        Snapshot {
            pools: pools.collect(),
            daemons: self.daemons.values().cloned().collect(),
            namespaces: self.namespaces.clone(),
            volumes: Arc::new(self.storage.resolve(pending.iter().chain(placed.clone()).map(|pods| &*pods.shape))),
            exhausted: self.setbacks.exhausted(now),
            unsteered: match self.steering {
                Steering::Auto => self.detection.unsteered(now),
                Steering::On => Default::default(),
                Steering::Off => pending.iter().chain(placed).map(|pods| pods.shape.scheduler.clone()).collect(),
            },
            policy: self.policy.clone(),
            usage: self.total_usage(),
            hosts,
            pending,
        }
    }

    fn hosts(&self) -> Vec<Host> {
        let mut hosts: Vec<_> = self.board.hosts().collect();
        let mut workloads = HashMap::new();
        hosts.retain_mut(|host| {
            let pods = || host.node_name.iter().flat_map(|node| self.pods.on_node(node));
            self.board.site(&host.id).is_none_or(|site| site.fate == Fate::Stays) || {
                let surging = pods().filter(|pod| self.resident(pod, &mut workloads).exit == Exit::Surge);
                let surging: Vec<_> = surging.map(|pod| pod.shape.key).collect();
                host.vacate(|shape| surging.contains(&shape.key))
            }
        });
        for (pod, node) in self.pods.nominated().filter(|(pod, _)| !self.board.has_grant(&pod.uid)) {
            if let Some(host) = hosts.iter_mut().find(|host| host.node_name.as_ref() == Some(node)) {
                host.pods.push(PodSet { shape: pod.shape.clone(), count: 1 });
            }
        }
        hosts
    }

    /// Whether the provider has answered for every pool, one way or the other. A plan made sooner might pass over the
    /// heaviest.
    pub fn has_all_catalogs(&self) -> bool {
        self.pools().all(|stored| self.catalogs.knows(&stored.pool.template.settings))
    }

    /// Why the pool launches nothing at present, as the end of a sentence.
    pub fn why_idle(&self, pool: &Pool, now: Timestamp) -> Option<String> {
        if pool.deleting {
            Some("is being deleted".to_owned())
        } else if let Some(cause) = self.catalog_failure(&pool.template.settings) {
            Some(format!("has no instance types: {cause}"))
        } else {
            self.setbacks.resting(&pool.id, now).map(|cause| format!("is paused after failed launches: {cause}"))
        }
    }

    /// Why the pool could launch no node of any size in place of one that goes, as the end of a sentence.
    pub fn why_irreplaceable(&self, pool: &Pool, now: Timestamp) -> Option<String> {
        self.why_idle(pool, now).or_else(|| match self.pool_catalog(pool) {
            Some(catalog) => Some(format!("has no offering: {}", plan::why_no_offering(pool, catalog)?)),
            None => Some("has no instance types yet".to_owned()),
        })
    }

    /// Why each of the plan's unplaced pods gets no node, with the pools that the planner never saw.
    pub fn refusals(&self, plan: &Plan, now: Timestamp) -> Vec<(ShapeKey, String)> {
        let idle = |pool: &Pool| -> String {
            let zones = self.setbacks.avoided_zones(&pool.id, now);
            let zones = zones.map(|(zone, cause)| format!("avoids zone {zone} for now: {cause}"));
            self.why_idle(pool, now).into_iter().chain(zones).map(|why| format!("; pool {} {why}", pool.id)).collect()
        };
        let idle: String = self.pools().map(|stored| idle(&stored.pool)).collect();
        plan.unplaced.iter().map(|it| (it.pods.shape.key, format!("{}{idle}", it.reason))).collect()
    }

    /// Every pool that is not being deleted, with an empty catalog where there is none yet and no usage.
    pub fn offers(&self) -> Vec<PoolState> {
        let offer = |pool: &Arc<Pool>| PoolState {
            pool: pool.clone(),
            catalog: self.pool_catalog(pool).cloned().unwrap_or_default(),
            ..PoolState::default()
        };
        self.pools().map(|stored| &stored.pool).filter(|pool| !pool.deleting).map(offer).collect()
    }
}
