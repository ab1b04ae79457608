//! What the provider can launch, corrected by what real nodes have shown and by NodeOverlays.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::learned::{self, Corrections, Records, Sighting};
use super::{Change, Daemons, Pools};
use crate::api;
use crate::api::learned::TypeRecord;
use crate::model::{
    Catalog, Claim, CopyOnWrite, InstanceType, Name, Offering, OfferingId, Overlay, Pool, PoolId, PoolState, Resources,
    Settings, keys,
};
use crate::plan;

#[derive(Clone, Debug, Default)]
pub struct Catalogs {
    /// An error says why there is no catalog yet.
    by_settings: CopyOnWrite<HashMap<Settings, Result<Fetched, String>>>,
    pub(super) records: Records,
    overlays: CopyOnWrite<BTreeMap<Name, StoredOverlay>>,
    /// Each pool's catalog with the overlays applied, and with the labels of EKS Auto Mode if the pool uses those.
    /// A pool that needs neither has no entry.
    overlaid: BTreeMap<PoolId, Arc<Catalog>>,
    /// The overlays that are not applied, each with the one that it clashes with.
    conflicts: BTreeMap<Name, Name>,
    /// When a catalog last came while something waited for a node.
    pub(super) needed_at: Timestamp,
    /// Whether anything has changed that the corrections depend on.
    needs_correcting: bool,
    /// Whether anything has changed that the overlaid catalogs depend on.
    needs_overlaying: bool,
}

#[derive(Clone, Debug)]
struct Fetched {
    /// The catalog as the provider gave it.
    listed: Arc<Catalog>,
    corrections: Corrections,
    corrected: Arc<Catalog>,
    /// Starts the keys of the records that are about this catalog.
    key_prefix: Name,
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
        self.fetched(settings).map(|fetched| &fetched.corrected)
    }

    /// The catalog as the provider gave it.
    pub fn listed(&self, settings: &Settings) -> Option<&Arc<Catalog>> {
        self.fetched(settings).map(|fetched| &fetched.listed)
    }

    /// Why the provider has given no catalog for these settings.
    pub fn failure(&self, settings: &Settings) -> Option<&String> {
        self.by_settings.get(settings)?.as_ref().err()
    }

    /// Why the pool's provider neither launches nor deletes for now, if that is so.
    pub fn pause(&self, pool: &Pool) -> Option<&Name> {
        self.listed(&pool.template.settings)?.paused.as_ref()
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
        catalog.map_or_else(Vec::new, |it| claim.possible_offerings().iter().filter_map(|id| it.find(id)).collect())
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

    fn fetched(&self, settings: &Settings) -> Option<&Fetched> {
        self.by_settings.get(settings)?.as_ref().ok()
    }

    /// A failure keeps the catalog that was fetched before, if there is one.
    pub(super) fn set_fetched(&mut self, settings: Settings, new: Result<Catalog, String>, changes: &mut Vec<Change>) {
        // `needed_at` changes what counts of the records, and it moves as catalogs come, which is every minute.
        self.needs_correcting = true;
        let is_news = match (self.by_settings.get(&settings), &new) {
            (Some(Ok(old)), new) => new.as_ref().is_ok_and(|new| *old.listed != *new),
            (Some(Err(old)), new) => new.as_ref().err() != Some(old),
            (None, _) => true,
        };
        if is_news {
            let key_prefix = learned::key_prefix(&settings);
            let fetched = new.map(Arc::new).map(|listed| Fetched {
                corrected: listed.clone(),
                corrections: Corrections::default(),
                listed,
                key_prefix,
            });
            self.by_settings.insert(settings, fetched);
            self.needs_overlaying = true;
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
        self.needs_overlaying |= is_edit;
        changes.push(if is_edit { Change::Supply } else { Change::Status });
    }

    /// A claim that has no pool may have asked for a special disk, so its node says nothing about others.
    pub(super) fn learn(&mut self, claim: &Claim, seen: Option<Sighting>, changes: &mut Vec<Change>, now: Timestamp) {
        if let Some(offering) = claim.offering().filter(|_| claim.pool.is_some())
            && let Some(Ok(fetched)) = self.by_settings.get(&claim.template.settings)
            && self.records.learn(&fetched.key_prefix, &offering.instance_type, seen, now)
        {
            self.needs_correcting = true;
            changes.push(Change::Learned);
        }
    }

    /// The provider has said that the claim's class would no longer launch such an instance.
    pub(super) fn note_drift(&mut self, claim: &Claim, changes: &mut Vec<Change>) {
        if self.records.void_up_to(&learned::key_prefix(&claim.template.settings), claim.created_at) {
            self.needs_correcting = true;
            changes.push(Change::Learned);
        }
    }

    pub(super) fn merge_records(&mut self, stored: BTreeMap<Name, TypeRecord>, now: Timestamp) {
        self.records.merge(stored, now);
        self.needs_correcting = true;
    }

    /// For when a pool or a DaemonSet has changed.
    pub(super) fn invalidate(&mut self) {
        (self.needs_correcting, self.needs_overlaying) = (true, true);
    }

    /// Applies the records and the overlays again if anything has changed. Returns whether a catalog may have.
    pub(super) fn update(
        &mut self,
        pools: &Pools,
        daemons: &Daemons,
        changes: &mut Vec<Change>,
        now: Timestamp,
    ) -> bool {
        if mem::take(&mut self.needs_correcting) {
            self.correct(daemons, changes, now);
        }
        let needs_overlaying = mem::take(&mut self.needs_overlaying);
        if needs_overlaying {
            self.overlay(pools);
        }
        needs_overlaying
    }

    fn correct(&mut self, daemons: &Daemons, changes: &mut Vec<Change>, now: Timestamp) {
        for Fetched { listed, corrections, corrected, key_prefix } in self.by_settings.values_mut().flatten() {
            changes.extend(self.records.check_against(key_prefix, listed, now).then_some(Change::Learned));
            let new = Corrections::of(&self.records, key_prefix, listed, daemons, self.needed_at);
            if new != *corrections {
                *corrected = new.apply(listed).map_or_else(|| listed.clone(), Arc::new);
                (*corrections, self.needs_overlaying) = (new, true);
                changes.push(Change::Supply);
            }
        }
    }

    fn overlay(&mut self, pools: &Pools) {
        let with_catalog = |pool: &Arc<Pool>| {
            let catalog = self.get(&pool.template.settings)?.clone();
            Some(PoolState { pool: pool.clone(), catalog, ..PoolState::default() })
        };
        let differs = |pool: &&Arc<Pool>| !self.overlays.is_empty() || plan::is_for_auto_mode(&pool.template);
        let mut pools: Vec<_> = pools.valid().filter(differs).filter_map(with_catalog).collect();
        pools.iter_mut().for_each(plan::add_auto_mode_labels);
        let overlays = self.overlays.values().filter_map(|stored| stored.overlay.as_ref().ok());
        self.conflicts = plan::apply_overlays(overlays, &mut pools);
        self.overlaid = pools.into_iter().map(|state| (state.pool.id.clone(), state.catalog)).collect();
    }
}
