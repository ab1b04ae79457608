//! What a PersistentVolumeClaim asks of a node.

use std::collections::BTreeMap;

use super::{Name, NodeTerm};

/// By namespace and claim name.
pub type Volumes = BTreeMap<(Name, Name), Volume>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Volume {
    Usable {
        /// The bound volume's node affinity, or else its class's allowed topologies. One term must match, if any.
        node_terms: Vec<NodeTerm>,
        /// The CSI driver whose attach limit it counts against.
        driver: Option<Name>,
        access: Access,
    },
    /// No node can help, for this reason: it is being deleted, or waits for an immediate binding.
    Unusable(String),
}

/// Which pods may use a volume at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    ManyNodes,
    /// `ReadWriteOnce`. The scheduler does not check this, but a pod on a second node never starts.
    OneNode,
    /// `ReadWriteOncePod`.
    OnePod,
}

/// Unbound claims of a storage class that makes no volumes count as if they had this driver. A node's limit for it is
/// the number of that class's volumes that are free there. No real driver's name has a space.
pub fn local_driver(class: &str) -> Name {
    smol_str::format_smolstr!("{LOCAL_DRIVER}{class}")
}

/// The storage class for which [`local_driver`] gives this name.
pub fn local_class(driver: &str) -> Option<&str> {
    driver.strip_prefix(LOCAL_DRIVER)
}

const LOCAL_DRIVER: &str = "unbound ";
