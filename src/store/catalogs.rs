//! What the provider can launch, corrected by what real nodes have had allocatable and by NodeOverlays.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{Change, Pools};
use crate::api;
use crate::api::learned::ObservedAllocatable;
use crate::model::{
    Catalog, Claim, CopyOnWrite, InstanceType, Name, Node, Offering, OfferingId, Overlay, Pool, PoolId, PoolState,
    Resources, Settings, keys,
};
use crate::plan;

/// Devices are left out, since they show late and one that is missing is a fault of that node.
const OBSERVED: [&str; 4] = [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE];

#[derive(Clone, Debug, Default)]
pub struct Catalogs {
    /// The provider's catalogs with the observed figures in them. An error says why there is none yet.
    by_settings: CopyOnWrite<HashMap<Settings, Result<Arc<Catalog>, String>>>,
    observed: CopyOnWrite<ObservedAllocatable>,
    overlays: CopyOnWrite<BTreeMap<Name, StoredOverlay>>,
    /// Each pool's catalog with the overlays applied. Empty while there is no overlay.
    overlaid: BTreeMap<PoolId, Arc<Catalog>>,
    /// The overlays that are not applied, each with the one that it clashes with.
    conflicts: BTreeMap<Name, Name>,
    /// Whether a source of the last two fields has changed since they were derived.
    is_outdated: bool,
}

#[derive(Clone, Debug)]
pub struct StoredOverlay {
    pub overlay: Result<Overlay, api::Error>,
    /// The status as the API server has it.
    pub status: Value,
}

impl Catalogs {
    /// Whether the provider has given a catalog for these settings, or has said why not.
    pub fn has_answer(&self, settings: &Settings) -> bool {
        self.by_settings.contains_key(settings)
    }

    /// The catalog without overlays.
    pub fn get(&self, settings: &Settings) -> Option<&Arc<Catalog>> {
        self.by_settings.get(settings)?.as_ref().ok()
    }

    /// Why the provider has given no catalog for these settings.
    pub fn failure(&self, settings: &Settings) -> Option<&String> {
        self.by_settings.get(settings)?.as_ref().err()
    }

    /// What the pool can launch, with overlays applied.
    pub fn of_pool(&self, pool: &Pool) -> Option<&Arc<Catalog>> {
        self.overlaid.get(&pool.id).or_else(|| self.get(&pool.template.settings))
    }

    /// The catalog of the claim's pool while that has the claim's settings, and otherwise the one for those settings.
    pub fn of_claim(&self, claim: &Claim, pools: &Pools) -> Option<&Arc<Catalog>> {
        match pools.of(claim).filter(|pool| pool.template.settings == claim.template.settings) {
            Some(pool) => self.of_pool(pool),
            None => self.get(&claim.template.settings),
        }
    }

    /// The catalog entries that the claim may turn out to be. None are needed once its node has initialized.
    pub fn outcomes(&self, claim: &Claim, pools: &Pools) -> Vec<(&InstanceType, &Offering)> {
        let catalog = (!claim.status.initialized.is_done()).then(|| self.of_claim(claim, pools)).flatten();
        let launched = claim.offering();
        let offerings = if launched.is_some() { launched.as_slice() } else { &claim.candidates };
        catalog.into_iter().flat_map(|catalog| offerings.iter().filter_map(|id| catalog.find(id))).collect()
    }

    /// What the claim counts against limits. Until launch, that is its largest candidate.
    pub fn capacity(&self, claim: &Claim, pools: &Pools) -> Resources {
        let outcomes = self.outcomes(claim, pools);
        let largest = outcomes.iter().fold(Resources::default(), |most, (it, _)| most.upper(&it.capacity));
        largest.iter().chain(claim.status.capacity.iter()).chain([(keys::NODES, 1)]).collect()
    }

    /// The annotations that say what overlays have changed about this offering.
    pub fn overlay_annotations(&self, pool: &Pool, id: &OfferingId) -> Vec<&'static str> {
        let catalogs = [self.overlaid.get(&pool.id), self.get(&pool.template.settings)];
        let [Some(overlaid), Some(listed)] = catalogs.map(|catalog| catalog?.find(id)) else { return Vec::new() };
        let price = (overlaid.1.price != listed.1.price).then_some(api::keys::PRICE_OVERLAY_APPLIED);
        let capacity = (overlaid.0.capacity != listed.0.capacity).then_some(api::keys::CAPACITY_OVERLAY_APPLIED);
        price.into_iter().chain(capacity).collect()
    }

    pub fn overlays(&self) -> impl Iterator<Item = (&Name, &StoredOverlay)> {
        self.overlays.iter()
    }

    /// The overlays that are not applied, each with the one that it clashes with.
    pub fn conflicts(&self) -> &BTreeMap<Name, Name> {
        &self.conflicts
    }

    pub fn observed(&self) -> &CopyOnWrite<ObservedAllocatable> {
        &self.observed
    }

    /// A failure keeps the catalog that was fetched before, if there is one.
    pub(super) fn set_fetched(
        &mut self,
        settings: Settings,
        fetched: Result<Catalog, String>,
        changes: &mut Vec<Change>,
    ) {
        let new = fetched.map(|mut catalog| {
            apply_observed(&self.observed, &settings, &mut catalog);
            Arc::new(catalog)
        });
        if (new.is_ok() || self.get(&settings).is_none()) && self.by_settings.get(&settings) != Some(&new) {
            self.by_settings.insert(settings, new);
            self.is_outdated = true;
            changes.push(Change::Supply);
        }
    }

    pub(super) fn retain(&mut self, is_wanted: impl Fn(&Settings) -> bool) {
        if !self.by_settings.keys().all(&is_wanted) {
            self.by_settings.retain(|settings, _| is_wanted(settings));
        }
    }

    pub(super) fn set_overlay(&mut self, name: &Name, new: Option<StoredOverlay>, changes: &mut Vec<Change>) {
        let old = match new {
            Some(new) => self.overlays.insert(name.clone(), new),
            None => self.overlays.remove(name),
        };
        let is_edit = old.as_ref().map(|old| &old.overlay) != self.overlays.get(name).map(|new| &new.overlay);
        self.is_outdated |= is_edit;
        changes.push(if is_edit { Change::Supply } else { Change::Status });
    }

    /// A claim that has no pool may have asked for a special disk, so its node says nothing about others.
    pub(super) fn observe_node(&mut self, claim: &Claim, node: &Node, changes: &mut Vec<Change>) {
        let Some(offering) = claim.offering().filter(|_| claim.pool.is_some()) else { return };
        let key = observed_key(&fingerprint(&claim.template.settings), &offering.instance_type);
        let amounts = OBSERVED.iter().map(|name| ((*name).to_owned(), node.allocatable.get(name)));
        self.observe(ObservedAllocatable::from([(key, amounts.collect())]), changes);
    }

    pub(super) fn observe(&mut self, observed: ObservedAllocatable, changes: &mut Vec<Change>) {
        let mut is_news = false;
        for (key, amounts) in observed {
            for (resource, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0) {
                if self.observed.get(&key).and_then(|known| known.get(&resource)).is_none_or(|least| amount < *least) {
                    self.observed.entry(key.clone()).or_default().insert(resource, amount);
                    is_news = true;
                }
            }
        }
        if is_news {
            for (settings, catalog) in self.by_settings.iter_mut() {
                catalog.iter_mut().for_each(|it| apply_observed(&self.observed, settings, Arc::make_mut(it)));
            }
            self.is_outdated = true;
            changes.push(Change::ObservedAllocatable);
        }
    }

    /// For when a pool has changed.
    pub(super) fn invalidate(&mut self) {
        self.is_outdated = true;
    }

    /// Applies the overlays again if anything has changed. Returns whether anything had.
    pub(super) fn correct(&mut self, pools: &Pools) -> bool {
        if !std::mem::take(&mut self.is_outdated) {
            return false;
        }
        let with_catalog = |pool: &Arc<Pool>| {
            let catalog = self.get(&pool.template.settings)?.clone();
            Some(PoolState { pool: pool.clone(), catalog, ..PoolState::default() })
        };
        let mut pools: Vec<_> = pools.valid().filter(|_| !self.overlays.is_empty()).filter_map(with_catalog).collect();
        let overlays = self.overlays.values().filter_map(|stored| stored.overlay.as_ref().ok());
        self.conflicts = plan::apply_overlays(overlays, &mut pools);
        self.overlaid = pools.into_iter().map(|state| (state.pool.id.clone(), state.catalog)).collect();
        true
    }
}

fn apply_observed(observed: &ObservedAllocatable, settings: &Settings, catalog: &mut Catalog) {
    let settings = fingerprint(settings);
    for instance_type in &mut catalog.types {
        for (resource, amount) in observed.get(&observed_key(&settings, &instance_type.name)).into_iter().flatten() {
            instance_type.allocatable.set(resource, *amount);
        }
    }
}

fn fingerprint(settings: &Settings) -> String {
    format!("{:016x}", xxh3_64(serde_json::json!(settings).to_string().as_bytes()))
}

fn observed_key(fingerprint: &str, instance_type: &str) -> String {
    format!("{fingerprint}/{instance_type}")
}
