//! What a replica can tell from memory about whether it is set up well.

use std::fmt::Display;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};

use super::Journal;
use super::status::pool_problems;
use crate::api::report::{Check, SteeredBy};
use crate::api::{admission, keys, lease};
use crate::cluster::ClusterCopy;
use crate::decide::binding::{self, Gap};
use crate::decide::{Inputs, Steering};
use crate::model::Name;
use crate::store::Watches;

/// A call this recent, served or refused, tells how things stand now.
const RECENT: SignedDuration = SignedDuration::from_mins(10);
const MOST_NAMED: usize = 20;

pub fn checks(cluster: &ClusterCopy, journal: &Journal) -> Vec<Check> {
    let inputs = cluster.inputs();
    let mut checks = vec![check_watches(&inputs.store.watches), check_pools(inputs), check_provider(journal)];
    if !inputs.config.observes {
        checks.extend(chain!(
            check_karpenter(inputs),
            [check_extender(inputs, cluster.steered_by())],
            check_binding(inputs).filter(|_| cluster.is_leading),
            check_strangers(journal, inputs.now),
            check_second_scheduler(inputs),
            check_unclaimed(&journal.unclaimed).filter(|_| cluster.is_leading),
        ));
    }
    checks
}

pub(super) fn check_watches(watches: &Watches) -> Check {
    let behind = watches.behind().join(", ");
    if let Some(doubt) = watches.why_claims_are_in_doubt() {
        return Check::failed("watches", doubt, "install their CRD again, with this version served");
    }
    if watches.are_current() {
        return Check::ok("watches", "every watch is current");
    }
    let message = if behind.is_empty() { "none has begun".to_owned() } else { format!("behind on {behind}") };
    Check::failed("watches", message, "check that Tenon reaches the API server; its log has the error")
}

fn check_pools(inputs: Inputs) -> Check {
    let pools = pool_problems(inputs);
    let problems = pools.iter().filter_map(|(id, problem)| Some(format!("pool {id} {}", problem.as_ref()?)));
    match problems.collect_vec() {
        _ if pools.is_empty() => {
            Check::failed("pools", "there is no pool", "install the CRDs and apply a NodePool or a Provisioner")
        }
        problems if problems.is_empty() => Check::ok("pools", format!("{} pool(s) can launch", pools.len())),
        problems => Check::failed("pools", problems.join("; "), "correct the pool, or its node class"),
    }
}

fn check_karpenter(inputs: Inputs) -> Option<Check> {
    let fix = "scale Karpenter to zero and wait a minute, or run Tenon with --observe";
    inputs
        .store
        .karpenter_leases
        .counting()
        .map(|lease| Check::failed("karpenter", format!("{lease}, so Tenon stands by"), fix))
}

fn check_extender(Inputs { config, store, detection, now, .. }: Inputs, steered_by: SteeredBy) -> Check {
    if config.steering == Steering::Off {
        return Check::ok("extender", "steering is off, so plans leave slack");
    }
    let unsteered = detection.unsteered(now);
    let mut calls = detection.last_calls();
    // An old call still stands in a quiet cluster, but not once another scheduler may have taken over the work.
    calls.retain(|scheduler, at| {
        let is_alive =
            now.duration_since(*at) < RECENT || scheduler == lease::SCHEDULER && store.has_second_scheduler(now);
        unsteered.is_empty() || is_alive && !unsteered.contains(scheduler)
    });
    let callers = calls.iter().map(|(scheduler, at)| format!("{scheduler} called it at {at:.0}"));
    let others = unsteered.iter().map(|scheduler| format!("{scheduler} binds pods without calling it"));
    let message = chain(callers, others).join("; ");
    if steered_by == SteeredBy::Binding {
        Check::ok("extender", format!("{message}; Tenon steers by binding instead"))
    } else if !calls.is_empty() {
        Check::ok("extender", message)
    } else if unsteered.is_empty() {
        Check::warning("extender", "no pod has been scheduled lately", "create any pod, and run this again")
    } else {
        let fix = "let Tenon steer by binding, or register the extender (docs/steering.md), or set --steering off";
        Check::failed("extender", message, fix)
    }
}

/// `None` while the default scheduler needs no steering by binding.
fn check_binding(inputs: Inputs) -> Option<Check> {
    let name = "binding";
    let (message, fix) = match (binding::steered_by(inputs), binding::gap(inputs)) {
        (SteeredBy::Binding, _) if !inputs.memory.bindings.coverage.is_proven() => {
            let fix = "create a pod outside kube-system and Tenon's namespace, and run this again";
            return Some(Check::warning(name, "no binding has reached the webhook yet", fix));
        }
        (SteeredBy::Binding, _) => {
            return Some(Check::ok(name, "Tenon binds pods, and reviews the scheduler's bindings"));
        }
        (SteeredBy::Extender | SteeredBy::Unknown, _) | (_, None | Some(Gap::TurnedOff)) => return None,
        (_, Some(Gap::NoRight)) => {
            ("Tenon may not create pods/binding", "apply the roles of this version's chart or manifests")
        }
        (_, Some(Gap::Bypassed)) => (
            "the last binding did not pass through the webhook",
            "apply the webhooks of this version's chart or manifests, create any pod, and run this again",
        ),
        (_, Some(Gap::Unreliable)) => (
            "only some bindings pass through the webhook",
            "check that every API server reaches Tenon, and that each replica reaches the others at their --listen",
        ),
    };
    Some(Check::warning(name, format!("{message}, so plans leave slack"), fix))
}

fn check_second_scheduler(Inputs { store, now, .. }: Inputs) -> Option<Check> {
    let opted_in = store.namespaces.values().filter(|labels| admission::wants_second_scheduler(labels)).count();
    let name = "second scheduler";
    match (store.has_second_scheduler(now), opted_in) {
        (false, 0) => None,
        (true, 0) => {
            let fix = format!("kubectl label namespace NAME {}=true", keys::SCHEDULER);
            Some(Check::warning(name, "it runs, but no namespace has opted in", fix))
        }
        (true, _) => Some(Check::ok(name, format!("it runs, for {opted_in} namespace(s)"))),
        (false, _) => {
            let message =
                format!("{opted_in} namespace(s) have opted in, but nobody holds the Lease {}", lease::SCHEDULER);
            Some(Check::failed(name, message, "install the chart with scheduler.enabled=true, and check its pods"))
        }
    }
}

fn check_provider(journal: &Journal) -> Check {
    let mut failures = journal.provider.iter().filter_map(|(call, outcome)| Some((call, outcome.as_ref().err()?)));
    match failures.next() {
        Some((call, error)) => {
            Check::failed("provider", format!("{call}: {error}"), "check the provider's settings and credentials")
        }
        None if journal.provider.is_empty() => {
            Check::warning("provider", "it has not been called yet", "mend the other checks first")
        }
        None => Check::ok("provider", "it answers"),
    }
}

pub(super) fn check_unclaimed(ids: &[Name]) -> Option<Check> {
    let message = format!("{} instance(s) have no claim, and Tenon leaves them running: {}", ids.len(), some_of(ids));
    let fix = "delete those that nothing uses; a controller that stopped in the middle of a launch leaves one behind";
    (!ids.is_empty()).then(|| Check::warning("unclaimed instances", message, fix))
}

/// The first few, and how many more there are.
pub(super) fn some_of(names: &[impl Display]) -> String {
    let more = names.len().checked_sub(MOST_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    names.iter().take(MOST_NAMED).join(", ") + &more.unwrap_or_default()
}

fn check_strangers(journal: &Journal, now: Timestamp) -> Option<Check> {
    let (at, why) = journal.stranger.as_ref().filter(|(at, _)| now.duration_since(*at) < RECENT)?;
    let message = format!("the extender refused a caller at {at:.0}: {why}");
    let fix = "if that was kube-scheduler, give it the current client.crt and client.key (docs/steering.md)";
    Some(Check::warning("client certificates", message, fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::report::Finding;
    use crate::decide::{Config, Memory, View};
    use crate::store::Event;
    use serde_json::json;

    #[test]
    fn the_call_of_a_scheduler_that_has_gone_does_not_vouch_for_the_others() {
        let minute = |minutes: i64| Timestamp::from_second(60 * minutes).unwrap();
        let (mut view, memory) = (View::new(Config::default()), Memory::new(0, minute(0)));
        let result = |view: &View, at| check_extender(view.inputs(&memory, minute(at)), SteeredBy::Unknown).result;
        view.extender.detection.note_shared([(lease::SCHEDULER.into(), minute(0))].into());
        assert_eq!(result(&view, 60), Finding::Ok);
        view.extender.detection.note_binding(&"default-scheduler".into(), minute(60));
        assert_eq!(result(&view, 61), Finding::Failed);
        let held = json!({"spec": {"holderIdentity": "a", "leaseDurationSeconds": 120, "renewTime": minute(60)}});
        view.store.apply(Event::SchedulerLease(serde_json::from_value(held).unwrap()), minute(60));
        assert_eq!(result(&view, 61), Finding::Ok);
    }
}
