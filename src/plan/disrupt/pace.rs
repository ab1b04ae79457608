//! When a pod may leave, so that its workload stays up even without a PodDisruptionBudget.

use std::fmt;

use jiff::Timestamp;

use crate::model::{CreationFailure, Pod};

/// At most one in this many of a workload's wanted replicas may be unavailable because of Tenon.
const UNAVAILABLE_ONE_IN: u32 = 4;

pub(super) const WOULD_GO_DOWN: &str = "is a single replica whose replacement pod cannot start first; \
    annotate it cluster-autoscaler.kubernetes.io/safe-to-evict=true to let consolidation take it down";
pub(super) const MUST_FINISH: &str = "runs once, and has not finished";

/// How many pods one top owner wants and has, such as a Deployment with all its ReplicaSets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Availability {
    pub wanted: u32,
    /// Pods that are neither terminating nor being evicted.
    pub live: u32,
    /// The live pods that are ready.
    pub ready: u32,
    /// Pods that Tenon has just set about evicting, and that the watch does not yet show as terminating.
    pub evicting: u32,
    pub is_rolling_out: bool,
    /// Whether a pod's successor may run beside it.
    pub may_surge: bool,
    /// Whether a successor has lately failed to start, so that the next one probably would too.
    pub successor_has_failed: bool,
    /// Whether the controller says that it cannot create pods.
    pub cannot_create: bool,
}

/// What moving a pod means for its workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Nothing is lost: enough others serve, or this pod does not.
    Harmless,
    /// The pod is the only replica, and its successor starts first.
    Surge,
    /// The pod is the only replica, and two may not run at once.
    Downtime,
    /// The workload cannot spare the pod at present.
    Blocked(Shortfall),
}

/// Why a workload cannot spare a pod. Its text ends a sentence about the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    TooFewReady {
        ready: u32,
        wanted: u32,
    },
    /// The controller is deleting pods too, and the two together would take too many.
    RollingOut,
    /// The pod is the only replica, and the last successor that was started for it has failed.
    SuccessorFailed,
}

/// How much care a drain takes, beyond PodDisruptionBudgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// The drain takes no extra care: the node cannot wait, or somebody else has chosen to remove it.
    #[default]
    Prompt,
    /// The node has to go, so in the end it may cost a single replica or a run-once pod.
    Replacing { spares_run_once_pods_until: Timestamp },
    /// The node goes only to save money, which is worth neither downtime nor a run-once pod's work.
    Consolidating,
}

/// Why a detached pod is put back into its ReplicaSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undoing {
    /// Its successor has failed in this way.
    Failed(CreationFailure),
    /// It is no single replica any more, and one ready successor would not make up for it.
    ScaledUp,
    /// It has been annotated, and so may stay for longer than a pod can do without its controller.
    Protected,
}

/// What a drain does with a pod now. Each text ends a sentence about the pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Evict,
    /// Start the pod's successor first. If the API server forbids that, `or_evict` says whether to evict the pod
    /// instead.
    Surge {
        or_evict: bool,
    },
    /// Put the detached pod back into its ReplicaSet.
    Reattach(Undoing),
    /// Delete the detached pod, as its ReplicaSet would have, since that wants no pod any more.
    Delete,
    /// The pod's turn is expected to come by itself.
    Wait(String),
    /// The pod holds up the drain, perhaps for long.
    Spare(String),
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooFewReady { ready, wanted } => {
                write!(f, "cannot be spared while its workload has {ready} of {wanted} replicas ready")
            }
            Self::SuccessorFailed => {
                f.write_str("is a single replica whose replacement pod has lately failed to start")
            }
            Self::RollingOut => f.write_str("cannot be spared while its controller replaces or removes pods"),
        }
    }
}

impl Availability {
    pub fn exit(&self, pod: &Pod) -> Exit {
        let Self { wanted, ready, .. } = *self;
        let is_single = wanted == 1;
        if wanted == 0 {
            Exit::Harmless
        } else if pod.ready && (self.is_rolling_out || is_single && ready + self.evicting > 1) {
            Exit::Blocked(Shortfall::RollingOut)
        } else if is_single && pod.ready && self.successor_has_failed {
            Exit::Blocked(Shortfall::SuccessorFailed)
        } else if is_single && !self.may_surge {
            // Also while the pod is not ready: by the time that its node is drained, it may well be.
            Exit::Downtime
        } else if is_single && pod.ready {
            Exit::Surge
        } else if !pod.ready || self.spare() > 0 {
            Exit::Harmless
        } else {
            Exit::Blocked(Shortfall::TooFewReady { ready, wanted })
        }
    }

    /// How many ready pods may go before any successor has started.
    pub fn spare(&self) -> u32 {
        (self.wanted / UNAVAILABLE_ONE_IN).max(1).saturating_sub(self.unavailable())
    }

    fn unavailable(&self) -> u32 {
        self.wanted.saturating_sub(self.ready).max(self.evicting)
    }

    /// What a drain should do with the pod now. `allows_downtime` is whether the pod's owner lets consolidation take a
    /// single replica down.
    pub fn step(&self, pod: &Pod, pace: Pace, allows_downtime: bool, now: Timestamp) -> Step {
        let (spares_run_once_pods, may_go_down) = match pace {
            Pace::Prompt => return Step::Evict,
            Pace::Replacing { spares_run_once_pods_until } => (now < spares_run_once_pods_until, true),
            Pace::Consolidating => (true, allows_downtime),
        };
        if spares_run_once_pods && pod.is_live_workload() && pod.eviction.must_finish() {
            return Step::Spare(MUST_FINISH.to_owned());
        }
        match self.exit(pod) {
            Exit::Downtime if pod.ready && !may_go_down => Step::Spare(WOULD_GO_DOWN.to_owned()),
            Exit::Harmless | Exit::Downtime => Step::Evict,
            Exit::Surge => Step::Surge { or_evict: may_go_down },
            Exit::Blocked(shortfall) if self.cannot_create || shortfall == Shortfall::SuccessorFailed => {
                Step::Spare(shortfall.to_string())
            }
            Exit::Blocked(shortfall) => Step::Wait(shortfall.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Shape;
    use crate::model::fixtures::{pod, replica};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const REPLACING: Pace = Pace::Replacing { spares_run_once_pods_until: Timestamp::MAX };

    fn ready_pod() -> Pod {
        Pod { ready: true, ..pod("web", &Arc::new(Shape::new(replica("web", 1, 1, 1)))) }
    }

    fn workload(wanted: u32, ready: u32) -> Availability {
        Availability { wanted, ready, live: ready, ..Availability::default() }
    }

    #[test]
    fn a_workload_gives_up_a_quarter_of_what_it_wants_and_at_least_one_pod() {
        for (wanted, fewest_ready) in [(2, 1), (3, 2), (6, 5), (7, 6), (8, 6), (11, 9), (100, 75)] {
            let may_go = |ready: &u32| workload(wanted, *ready).step(&ready_pod(), REPLACING, true, NOW) == Step::Evict;
            assert_eq!((1..=wanted).find(may_go), Some(fewest_ready + 1), "of {wanted}");
        }
    }

    #[test]
    fn a_ready_pod_waits_while_its_controller_deletes_pods_too() {
        let rolling_out = Availability { is_rolling_out: true, ..workload(8, 10) };
        let scaling_down = Availability { evicting: 1, ..workload(4, 7) };
        for workload in [rolling_out, scaling_down, workload(1, 2)] {
            assert!(matches!(workload.exit(&ready_pod()), Exit::Blocked(_)), "{workload:?}");
            let unready = Pod { ready: false, ..ready_pod() };
            assert_eq!(workload.step(&unready, Pace::Consolidating, false, NOW), Step::Evict, "{workload:?}");
        }
    }

    #[test]
    fn consolidation_takes_a_single_replica_down_only_if_its_owner_allows_that() {
        for (may_surge, pace, allows_downtime, expected) in [
            (false, Pace::Consolidating, false, Step::Spare(WOULD_GO_DOWN.into())),
            (false, Pace::Consolidating, true, Step::Evict),
            (false, REPLACING, false, Step::Evict),
            (true, Pace::Consolidating, false, Step::Surge { or_evict: false }),
            (true, Pace::Consolidating, true, Step::Surge { or_evict: true }),
            (true, REPLACING, false, Step::Surge { or_evict: true }),
            (true, Pace::Prompt, false, Step::Evict),
        ] {
            let single = Availability { may_surge, ..workload(1, 1) };
            assert_eq!(single.step(&ready_pod(), pace, allows_downtime, NOW), expected, "{single:?} {pace:?}");
        }
    }

    #[test]
    fn a_run_once_pod_is_spared_until_the_limit_unless_it_is_safe_to_evict() {
        let spared = Step::Spare(MUST_FINISH.into());
        for (safe_to_evict, pace, expected) in [
            (None, Pace::Consolidating, &spared),
            (None, REPLACING, &spared),
            (None, Pace::Replacing { spares_run_once_pods_until: NOW }, &Step::Evict),
            (None, Pace::Prompt, &Step::Evict),
            (Some(true), Pace::Consolidating, &Step::Evict),
        ] {
            let mut pod = ready_pod();
            (pod.eviction.runs_once, pod.eviction.safe_to_evict) = (true, safe_to_evict);
            assert_eq!(workload(4, 4).step(&pod, pace, false, NOW), *expected, "{safe_to_evict:?} {pace:?}");
        }
    }
}
