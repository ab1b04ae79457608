//! How the simulated cloud and its kubelets behave, and misbehave.

use std::time::Duration;

use crate::model::{Catalog, DeviceSet, Labels, Name, Resources, Taint};

/// Apart from the catalog, the default is a healthy cloud whose machines boot at once.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub catalog: Catalog,
    pub boot_delay: Duration,

    /// Pairs of a class name and an instance type that cannot be launched with that class.
    pub unlaunchable: Vec<(Name, Name)>,
    /// There is no capacity for a node that would have all the labels of one of these. The catalog does not show it.
    pub sold_out: Vec<Labels>,
    /// A launch that asks for all of these labels is answered with this status.
    pub failing_launches: Vec<(Labels, u16)>,
    /// Launches happen, and are answered with 504.
    pub lose_launch_answers: bool,
    /// Every call is answered with 503.
    pub outage: bool,
    /// Lists are empty, whatever exists.
    pub empty_lists: bool,

    /// New instances stay pending, without a provider ID.
    pub hold_pending: bool,
    /// Nodes do not register.
    pub hold_boot: bool,
    /// Deleted instances stay terminating.
    pub hold_termination: bool,
    /// Nodes do not publish their devices.
    pub hold_devices: bool,
    /// Bound pods do not start.
    pub hold_pod_start: bool,
    /// Deleted pods stay terminating.
    pub hold_pod_shutdown: bool,

    /// The health that new instances start with.
    pub boot_health: Health,
    /// Taints that nodes register with though nobody asked for them.
    pub boot_taints: Vec<Taint>,
    /// Nodes register without the labels and taints of their launch.
    pub ignore_launch_metadata: bool,
    /// Labels that nodes lack until they are taken off this list.
    pub withheld_labels: Vec<Name>,
    /// Resources that nodes do not advertise until they are taken off this list.
    pub withheld_resources: Vec<Name>,
    /// How much smaller than their catalog entry new machines really are.
    pub shortfall: Resources,
    /// What new machines publish in place of their catalog entry's devices.
    pub published_devices: Option<Vec<DeviceSet>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Ready,
    /// The kubelet reports `Ready=False` and starts no pods.
    NotReady,
    /// The kubelet is silent. The node shows `Ready=Unknown` at once, not after the node controller's 50 s.
    Unreachable,
}

impl Behaviour {
    pub(super) fn is_sold_out(&self, node_labels: &Labels) -> bool {
        self.sold_out.iter().any(|wanted| has_all(node_labels, wanted))
    }

    pub(super) fn launch_failure(&self, launch_labels: &Labels) -> Option<u16> {
        self.failing_launches.iter().find(|(wanted, _)| has_all(launch_labels, wanted)).map(|(_, status)| *status)
    }
}

fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}
