//! What would happen if Tenon took the cluster over now. It is worked out while Karpenter still leads.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::SignedDuration;

use super::checks::{check_unclaimed, check_watches, some_of};
use crate::api::report::Check;
use crate::cloud::{Error, LaunchRequest};
use crate::decide::disruption::{self, health};
use crate::decide::planning::snapshot;
use crate::decide::{Config, Inputs, Survey, claim};
use crate::model::{Claim, HostId, Instance, Name, Pool, PoolId, Resources, Shortages, keys};
use crate::plan::{self, disrupt};
use crate::store::ClaimWithNode;

const LOOKS_AHEAD: SignedDuration = SignedDuration::from_hours(1);

/// What the provider and the API server have answered for a preflight.
pub struct Answers {
    pub instances: Result<Vec<Instance>, Error>,
    /// To each of the [`trial_launches`].
    pub dry_runs: BTreeMap<PoolId, Result<Vec<String>, Error>>,
    /// The NodePools whose class is not the provider's.
    pub unserved_pools: Vec<Name>,
}

/// For each pool that has an offering: the launch of its cheapest node.
pub fn trial_launches(Inputs { store, .. }: Inputs) -> Vec<(PoolId, LaunchRequest)> {
    let trial = |pool: &Arc<Pool>| {
        let (template, catalog) = (&pool.template, store.catalogs.of_pool(pool)?);
        let choice = plan::fulfil(template, &Resources::default(), catalog, &Shortages::new()).ok()?;
        let mut claim = Claim { uid: "preflight".into(), template: template.clone(), ..Claim::default() };
        claim.id.name = "preflight".into();
        Some((pool.id.clone(), claim::request_for(&claim, choice.candidates[..1].to_vec(), choice.labels)))
    };
    store.pools.valid().filter_map(trial).collect()
}

pub fn preflight(inputs: Inputs, answers: &Answers) -> Vec<Check> {
    // An observer also weighs the nodes that have not been adopted yet.
    let config = &Config { observes: true, ..inputs.config.clone() };
    let soon = Inputs { config, now: inputs.now + LOOKS_AHEAD, ..inputs };
    let survey = answers.instances.as_ref().map(|instances| Survey::of(inputs, instances));
    let mut checks = vec![check_watches(&inputs.store.watches)];
    checks.extend(check_instances(survey.as_ref().map_err(|error| *error)));
    let survey = survey.unwrap_or_default();
    for (id, stored) in inputs.store.pools.all() {
        let name = format!("pool {id}");
        match stored {
            Err(invalid) => {
                checks.push(Check::failed(&name, format!("it is invalid: {}", invalid.error), "correct it"))
            }
            Ok(stored) => {
                let report = PoolReport { inputs: soon, pool: &stored.pool, name: &name };
                checks.extend(chain!(
                    report.launching(inputs, answers.dry_runs.get(id)),
                    report.pod_limits(),
                    report.tenancy(),
                    report.replacements(&survey),
                    report.consolidation(),
                ));
            }
        }
    }
    checks.extend(answers.unserved_pools.iter().map(|name| {
        let message =
            "its node class is not one that Tenon's provider reads, so nobody would launch or remove its nodes";
        Check::failed(&format!("pool {name}"), message, "move its workloads to another pool first")
    }));
    checks.push(differences(inputs));
    checks
}

fn check_instances(survey: Result<&Survey, &Error>) -> Vec<Check> {
    let name = "instances";
    let survey = match survey {
        Ok(survey) => survey,
        Err(error) => {
            return vec![Check::failed(name, error.to_string(), "check the provider's settings and credentials")];
        }
    };
    let found = if survey.without_instance.is_empty() {
        Check::ok(name, "every claim's instance is found")
    } else {
        let message = format!("the provider lists no instance for {}", some_of(&survey.without_instance));
        Check::failed(name, message, "check --cluster-name, and the account and region")
    };
    let garbage = (!survey.garbage.is_empty()).then(|| {
        let message = format!("Tenon would delete these, which have no claim: {}", some_of(&survey.garbage));
        Check::warning(name, message, "move what still runs on them")
    });
    chain!([found], garbage, check_unclaimed(&survey.unclaimed)).collect()
}

fn differences(Inputs { config, .. }: Inputs) -> Check {
    let repair = config.repair_after.map(|after| format!("nodes that are unready for {after:#} are replaced"));
    let always = [
        "pods are steered to the nodes that were bought for them",
        "a single replica's replacement pod starts before it is evicted, and running Jobs are waited for",
        "spot nodes are consolidated onto cheaper spot",
        "pods get deletion costs while a load moves",
    ];
    let all = chain(always.map(str::to_owned), repair).join("; ");
    Check::ok("differences", format!("unlike under Karpenter's defaults, {all}; docs/migration.md has the rest"))
}

/// The checks of one pool.
struct PoolReport<'a> {
    /// At the end of the first hour.
    inputs: Inputs<'a>,
    pool: &'a Arc<Pool>,
    name: &'a str,
}

impl PoolReport<'_> {
    fn launching(&self, at_present: Inputs, dry_run: Option<&Result<Vec<String>, Error>>) -> Vec<Check> {
        let class = self.pool.template.settings.class.as_ref().map(|class| format!(" with class {}", class.name));
        let (name, class) = (self.name, class.unwrap_or_default());
        match (snapshot::why_irreplaceable(at_present, self.pool), dry_run) {
            (Some(why), _) => vec![Check::failed(name, format!("it {why}"), "correct the pool, or its node class")],
            (None, Some(Err(error @ Error::Refused(_)))) => {
                vec![Check::failed(name, format!("it cannot launch{class}: {error}"), "give Tenon that right")]
            }
            (None, Some(Err(error))) => {
                vec![Check::failed(name, format!("the dry run has no answer: {error}"), "run this again")]
            }
            (None, notes) => {
                let notes = notes
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|note| Check::warning(name, note, "see the provider's guide"));
                chain([Check::ok(name, format!("it can launch{class}"))], notes).collect()
            }
        }
    }

    /// A new node with a higher limit than today's would take pods that it has no addresses for.
    fn pod_limits(&self) -> Option<Check> {
        let catalog = self.inputs.store.catalogs.listed(&self.pool.template.settings)?;
        let differs = |it: ClaimWithNode| {
            let node = it.node.filter(|_| it.claim.status.drifted.is_none() && it.claim.instance_id.is_none())?;
            let listed = catalog.types.iter().find(|it| Some(&it.name) == node.labels.get(keys::INSTANCE_TYPE))?;
            let (new, old) = (listed.allocatable.pods, node.allocatable.pods);
            (old > 0 && new > old)
                .then(|| format!("a new {} would take {new} pods, and {} takes {old}", listed.name, node.name))
        };
        let fix = "give Tenon the settings that Karpenter has, such as RESERVED_ENIS, or set maxPods in the class";
        self.claims().find_map(differs).map(|message| Check::failed(self.name, message, fix))
    }

    /// Karpenter also launches a dedicated instance for a pod that asks for one, and Tenon only for a pool that does.
    fn tenancy(&self) -> Option<Check> {
        let is_dedicated =
            |it: &ClaimWithNode| it.claim.template.labels.get(keys::TENANCY).is_some_and(|it| it == keys::DEDICATED);
        let dedicated =
            self.claims().find(is_dedicated).filter(|_| !self.pool.template.requires_dedicated_tenancy())?;
        let message = format!("{} is a dedicated instance, and the pool would launch no other", dedicated.claim.id);
        Some(Check::failed(self.name, message, "give such pods a pool that requires the tenancy dedicated"))
    }

    /// Drift that Karpenter has not found would roll nodes for no other reason than the takeover.
    fn replacements(&self, survey: &Survey) -> Vec<Check> {
        let verdict = |it: ClaimWithNode| {
            let by_provider = || survey.drift.get(&it.claim.id).filter(|_| self.replaces_drifted()).cloned();
            let drift = health::drift(self.inputs, &it).or_else(by_provider);
            let verdict = match (drift, &it.claim.status.drifted) {
                (Some(reason), None) => (true, format!("drift ({reason}), although Karpenter finds no drift")),
                (_, Some(found)) => (false, format!("be replaced, as they have drifted already ({})", found.reason)),
                (None, None) if health::outdated(self.inputs, &it)? == disrupt::Cause::Unhealthy => {
                    (false, "be repaired, unless they turn Ready".to_owned())
                }
                (None, None) => (false, "expire".to_owned()),
            };
            Some((verdict, it.claim.id.clone()))
        };
        let initialized = self.claims().filter(|it| it.claim.status.initialized.is_done());
        let by_verdict = initialized.filter_map(verdict).into_group_map().into_iter().sorted();
        let check = |((is_harmful, what), claims): ((bool, String), Vec<_>)| {
            let message = format!("{} node(s) would {what}: {}", claims.len(), some_of(&claims));
            if is_harmful {
                Check::failed(self.name, message, "make the pool and its class allow what these nodes are")
            } else {
                Check::warning(self.name, message, "nothing, if that is expected in the first hour")
            }
        };
        by_verdict.map(check).collect()
    }

    fn consolidation(&self) -> Option<Check> {
        let next = disruption::input(self.inputs, self.pool).and_then(|mut input| {
            input.candidates.retain(|candidate| candidate.outdated.is_none());
            disrupt::decide(&input).next
        });
        let goes_when_empty = self.pool.empty_ttl.is_some_and(|ttl| ttl <= LOOKS_AHEAD);
        let is_empty = |it: &ClaimWithNode| {
            it.claim.status.initialized.is_done()
                && it.node.as_ref().is_some_and(|node| node.protected_by.is_none())
                && !self.inputs.reservations.is_in_use(&HostId::Claim(it.claim.id.clone()))
        };
        let empty =
            self.claims().filter(|it| goes_when_empty && is_empty(it)).map(|it| it.claim.id.clone()).collect_vec();
        let parts = chain(
            next.map(|it| format!("{} would be consolidated first: {}", some_of(&it.victims), it.summary)),
            (!empty.is_empty()).then(|| format!("{} would be removed as empty", some_of(&empty))),
        );
        let fix = "to take over without a move, give the pool a budget of 0 nodes until then";
        Some(parts.collect_vec().join("; ")).filter(|it| !it.is_empty()).map(|it| Check::warning(self.name, it, fix))
    }

    fn replaces_drifted(&self) -> bool {
        self.pool.disruption.replaces_drifted || self.inputs.config.replaces_all_drifted
    }

    fn claims(&self) -> impl Iterator<Item = ClaimWithNode> {
        let store = self.inputs.store;
        let staying = store.fleet.claims_of(&self.pool.id).filter(|claim| !claim.is_leaving());
        staying.filter_map(|claim| store.claim_with_node(&claim.id))
    }
}
