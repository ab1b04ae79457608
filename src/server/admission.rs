//! The API server's two calls.

use std::sync::Arc;

use axum::response::Response;

use super::body::{Limited, Rejection, too_large_decoded};
use super::{Server, Shared};
use crate::api::admission::{self, Edit};
use crate::decide::planning::snapshot;
use crate::model::{Claim, Labels, Node, Pool, PoolState, Shape};
use crate::store::Store;
use crate::{plan, report};

/// The API server takes objects of 3 MiB, and a review of an update holds two.
const LIMIT_MIB: usize = 8;

pub(super) async fn mutate(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    let (review, observes) = (body.parse()?, server.observes());
    let answer = if observes { Ok(admission::allow(review)) } else { admission::mutate(review, &**server) };
    body.answer(&answer.map_err(too_large_decoded)?)
}

pub(super) async fn validate(server: Shared, body: Limited<LIMIT_MIB>) -> Result<Response, Rejection> {
    let (review, observes) = (body.parse()?, server.observes());
    let answer = if observes { Ok(admission::allow(review)) } else { admission::validate(review, &**server) };
    body.answer(&answer.map_err(too_large_decoded)?)
}

impl Server {
    pub(super) fn observes(&self) -> bool {
        self.state.read(|cluster| cluster.view().config.observes)
    }

    fn look_up<T>(&self, find: impl FnOnce(&Store) -> Option<T>) -> Option<T> {
        self.state
            .read(|cluster| Some(&cluster.view().store).filter(|store| store.watches.have_been_current).and_then(find))
    }
}

impl admission::Cluster for Server {
    fn own_namespace(&self) -> Option<&str> {
        self.state.config.own_namespace.as_deref()
    }

    fn namespace_labels(&self, namespace: &str) -> Option<Labels> {
        self.look_up(|store| store.namespaces.get(namespace).cloned())
    }

    fn serving_pool(&self, shape: &Shape) -> Option<Arc<Pool>> {
        let (offers, daemons): (Vec<_>, Vec<_>) = self.look_up(|store| {
            // Claims in flight are slow to count, and matter only where a limit may send the pod to another pool.
            let has_rivals = store.pools.valid().nth(1).is_some();
            let is_limited = |claim: &Claim| store.pools.of(claim).is_some_and(|pool| !pool.limits.is_empty());
            let mut usage = snapshot::usage(store, |claim| has_rivals && is_limited(claim));
            let with_catalog = |pool: &Arc<Pool>| PoolState {
                pool: pool.clone(),
                catalog: store.catalogs.of_pool(pool).cloned().unwrap_or_default(),
                usage: usage.remove(&pool.id).unwrap_or_default(),
                ..PoolState::default()
            };
            let offers = store.pools.valid().filter(|pool| !pool.deleting).map(with_catalog);
            Some((offers.collect(), store.daemons.all().cloned().collect()))
        })?;
        let id = &plan::planned_pool(shape, &offers, &daemons)?.id;
        offers.iter().map(|offer| &offer.pool).find(|pool| pool.id == *id).cloned()
    }

    fn pool_named(&self, label: &str, name: &str) -> Option<Arc<Pool>> {
        let is_it = |pool: &&Arc<Pool>| pool.name_label == label && pool.id.name == name;
        self.look_up(|store| store.pools.valid().find(is_it).cloned())
    }

    fn warning_for(&self, mut edit: Edit) -> Option<String> {
        if let (Edit::Pool { old, new }, Some(provider)) = (&mut edit, self.provider.get()) {
            [old, new].into_iter().for_each(|pool| provider.add_defaults(pool));
        }
        report::edit_warning(&self.state.copy().view, &edit)
    }

    fn has_second_scheduler(&self) -> bool {
        self.state.read(|cluster| cluster.view().store.has_second_scheduler(jiff::Timestamp::now()))
    }

    fn claim_labels(&self, node: &Node) -> Option<Labels> {
        self.look_up(|store| Some(store.fleet.claim_of(node)?.template.labels.clone()))
    }
}
