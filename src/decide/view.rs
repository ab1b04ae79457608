//! What a decision reads.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Memory;
use crate::api::manifests::EXEMPT_NAMESPACE;
use crate::api::pod::DEFAULT_SCHEDULER;
use crate::model::{Name, Policy};
use crate::reserve::Reservations;
use crate::steer::{Detection, Extender};
use crate::store::Store;

/// Long enough for a kubelet or a machine to restart, and over before Kubernetes evicts the node's pods.
const DEAD_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// Long enough to list the pods of the largest cluster. No reservation ends meanwhile, so this bounds every refusal.
const STEERS_FROM_OLD_STATE_FOR: SignedDuration = SignedDuration::from_mins(2);

/// What every replica knows. A clone takes microseconds.
#[derive(Clone, Debug)]
pub struct View {
    pub config: Arc<Config>,
    pub store: Store,
    pub reservations: Reservations,
    pub extender: Extender,
}

/// The operator's settings, which never change while the process runs.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Whether Tenon only says what it would do.
    pub observes: bool,
    pub steering: Steering,
    pub binding: Binding,
    /// Tenon's namespace, if it runs in the cluster.
    pub own_namespace: Option<Name>,
    pub batching: Batching,
    pub policy: Policy,
    /// Whether drifted nodes are replaced also in pools whose API leaves that off.
    pub replaces_all_drifted: bool,
    /// How long a node may be unhealthy before it is replaced. `None` turns repair off.
    pub repair_after: Option<SignedDuration>,
    /// How much longer PodDisruptionBudgets and annotations can keep such a node.
    pub repair_hold: SignedDuration,
    /// For a cloud that does not tell provider IDs: the label on which a node carries the ID of its instance.
    pub instance_label: Option<Name>,
}

/// Whether schedulers are taken to call the extender.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Steering {
    /// Assume so, until one binds a pod without asking
    #[default]
    Auto,
    On,
    Off,
}

/// Whether Tenon may bind pods and redirect bindings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Binding {
    /// Where the scheduler calls no extender, and the cluster passes bindings to the webhook
    #[default]
    Auto,
    Off,
}

/// How long to wait for more pending pods before planning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Batching {
    /// The longest quiet that is waited for.
    pub idle: SignedDuration,
    /// The longest that a batch stays open.
    pub max: SignedDuration,
}

/// The view, the leader's memory and the time, for code that only reads them.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub reservations: &'a Reservations,
    pub detection: &'a Detection,
    pub memory: &'a Memory,
    pub now: Timestamp,
}

impl Config {
    /// `--steering on` says that the extender is called, so there is no need.
    pub fn may_bind(&self) -> bool {
        self.binding == Binding::Auto && self.steering == Steering::Auto && !self.observes
    }

    /// Whether the webhooks are not called for the pods of this namespace.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        namespace == EXEMPT_NAMESPACE || self.own_namespace.as_deref() == Some(namespace)
    }
}

impl View {
    pub fn new(config: Config) -> Self {
        // A node that is due for repair is no capacity either.
        let store = Store::new(config.repair_after.map_or(DEAD_AFTER, |after| after.min(DEAD_AFTER)));
        Self { config: Arc::new(config), store, reservations: Reservations::default(), extender: Extender::default() }
    }

    /// Whether Tenon may launch and remove now.
    pub fn may_act(&self) -> bool {
        !self.config.observes && self.store.can_be_acted_on()
    }

    /// Whether the extender may refuse nodes now. It goes on from the last state through a short break of the watches,
    /// since a burst that lost its steering would strand pods and cost more nodes.
    pub fn may_steer(&self, now: Timestamp) -> bool {
        let Store { watches, karpenter_leases, .. } = &self.store;
        !self.config.observes
            && watches.were_current_within(STEERS_FROM_OLD_STATE_FOR, now)
            && !watches.lack_claims()
            && karpenter_leases.counting().is_none()
    }

    /// Whether the default scheduler has shown that it calls no extender, and Tenon may make up for that.
    pub fn steers_by_binding(&self, now: Timestamp) -> bool {
        self.config.may_bind() && self.may_steer(now) && self.extender.detection.is_unsteered(DEFAULT_SCHEDULER, now)
    }

    pub fn inputs<'a>(&'a self, memory: &'a Memory, now: Timestamp) -> Inputs<'a> {
        let Self { config, store, reservations, extender } = self;
        Inputs { config, store, reservations, detection: &extender.detection, memory, now }
    }
}
