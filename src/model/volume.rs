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
        /// `ReadWriteOncePod`: one pod in the whole cluster may use it.
        exclusive: bool,
    },
    /// No node can help, for this reason: it is being deleted, or waits for an immediate binding.
    Unusable(String),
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
