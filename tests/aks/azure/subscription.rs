//! The agent pools that exist, the operations on them, and how Azure is to misbehave.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};
use tenon::sim::Cloud;

use super::{SignIn, machines, range, specification};

#[derive(Default)]
pub struct Subscription {
    /// The properties of each.
    pub pools: BTreeMap<String, Value>,
    pub holds_creation: bool,
    pub holds_deletion: bool,
    pub obstacles: Vec<Obstacle>,
    /// So many more deletions are accepted, and then fail.
    pub failing_deletions: u32,
    /// What befalls the calls that have this method and whose path ends so.
    pub mishaps: Vec<(&'static str, &'static str, Mishap)>,
    /// Sent with each operation that is accepted.
    pub retry_after: Option<u64>,
    pub page_size: usize,
    /// What the caller is told that its role excepts.
    pub not_actions: Vec<&'static str>,
    /// What links start with.
    pub url: String,
    /// Runs the kubelets. Without it, pools have no nodes.
    pub kubelets: Option<Cloud>,

    pub calls: Vec<Call>,
    pub sign_ins: Vec<SignIn>,
    operations: Vec<Operation>,
    /// By pool and index.
    machines: Vec<(String, u32)>,
}

/// A pool of this size cannot be created.
pub struct Obstacle {
    pub size: String,
    pub code: &'static str,
    /// The request is accepted, and the operation fails.
    pub is_late: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// With this status.
    Refused(u16),
    /// With a `Retry-After` of so many seconds.
    Throttled(u64),
    /// For an hour, by Resource Manager and not by AKS.
    SubscriptionThrottled,
    /// It takes effect, and is answered with 504.
    AnswerLost,
    /// It takes effect, and is never answered.
    Unanswered,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub body: Value,
    pub at: Instant,
}

struct Operation {
    pool: String,
    is_deletion: bool,
    has_ended: bool,
    error: Option<Value>,
}

/// A status and an error.
pub struct Refusal(pub u16, pub Value);

pub fn refusal(status: u16, code: &str, message: &str) -> Refusal {
    Refusal(status, json!({"code": code, "message": message}))
}

impl Obstacle {
    pub fn at_once(size: &str, code: &'static str) -> Self {
        Self { size: size.into(), code, is_late: false }
    }

    pub fn late(size: &str, code: &'static str) -> Self {
        Self { size: size.into(), code, is_late: true }
    }

    fn error(&self) -> Value {
        let cause = json!({"code": self.code, "message": format!("Azure's words on {}", self.size)});
        json!({"code": "CreateVMSSAgentPoolFailed", "message": "See the details.", "details": [cause]})
    }
}

impl Subscription {
    pub(super) fn new(url: &str) -> Self {
        let mut subscription = Self { url: url.into(), page_size: 10, ..Self::default() };
        subscription.add_pool("system", json!({"mode": "System", "maxPods": 110}));
        subscription
    }

    /// One that someone else created, and whose machine has no kubelet.
    pub fn add_pool(&mut self, name: &str, patch: Value) {
        let mut pool =
            json!({"count": 1, "vmSize": "Standard_D2s_v5", "mode": "User", "provisioningState": "Succeeded"});
        json_patch::merge(&mut pool, &patch);
        self.pools.insert(name.into(), pool);
    }

    pub fn boot(&mut self, pool: &str, index: u32) {
        self.kubelets.iter().for_each(|cloud| cloud.boot_guest(machines::hardware(pool, &self.pools[pool], index)));
        self.machines.push((pool.into(), index));
    }

    /// Leaves the Nodes behind.
    pub fn shut_down(&mut self, pool: &str, is_it: impl Fn(u32) -> bool) {
        for (pool, index) in self.machines.extract_if(.., |(name, index)| name == pool && is_it(*index)) {
            self.kubelets.iter().for_each(|cloud| cloud.shut_down_guest(&machines::node_name(&pool, index)));
        }
    }

    /// Returns the operation's number.
    pub(super) fn create(&mut self, name: &str, body: &Value) -> Result<usize, Refusal> {
        specification::check_body(body).map_err(|why| refusal(400, "InvalidParameter", &why))?;
        self.check_idle(name)?;
        let mut pool = body["properties"].clone();
        if ["vnetSubnetID", "podSubnetID"].iter().any(|it| self.pools["system"][it].is_string() && pool[it].is_null()) {
            return Err(refusal(400, "InvalidParameter", "All or none of the agent pools must have a subnet."));
        }
        let (size, zone) = (pool["vmSize"].as_str().unwrap(), pool["availabilityZones"][0].as_str());
        let Some(listed) = range::find(size).filter(|listed| !listed.is_barred(zone)) else {
            return Err(refusal(400, "VMSizeNotSupported", "The size is not supported for this subscription."));
        };
        if zone.is_some_and(|zone| !listed.zones.contains(&zone)) {
            return Err(refusal(400, "AvailabilityZoneNotSupported", "The zone is not supported for this size."));
        }
        let obstacle = self.obstacles.iter().find(|obstacle| obstacle.size == size);
        if let Some(obstacle) = obstacle.filter(|obstacle| !obstacle.is_late) {
            return Err(Refusal(400, obstacle.error()));
        }
        let error = obstacle.map(Obstacle::error);
        pool["provisioningState"] = json!("Creating");
        self.pools.insert(name.into(), pool);
        Ok(self.begin(name, false, error))
    }

    /// Returns the operation's number, unless there is no such pool.
    pub(super) fn delete(&mut self, name: &str) -> Result<Option<usize>, Refusal> {
        self.check_idle(name)?;
        let Some(pool) = self.pools.get_mut(name) else { return Ok(None) };
        pool["provisioningState"] = json!("Deleting");
        let error = (self.failing_deletions > 0).then(|| refusal(500, "InternalOperationError", "Try again.").1);
        self.failing_deletions = self.failing_deletions.saturating_sub(1);
        Ok(Some(self.begin(name, true, error)))
    }

    pub(super) fn operation_status(&self, number: usize) -> Option<Value> {
        Some(match self.operations.get(number)? {
            Operation { has_ended: false, .. } => json!({"status": "InProgress"}),
            Operation { error: Some(error), .. } => json!({"status": "Failed", "error": error}),
            Operation { error: None, .. } => json!({"status": "Succeeded"}),
        })
    }

    /// Ends the operations that are not held.
    pub(super) fn advance(&mut self) {
        for number in 0..self.operations.len() {
            let operation = &mut self.operations[number];
            if operation.has_ended || if operation.is_deletion { self.holds_deletion } else { self.holds_creation } {
                continue;
            }
            operation.has_ended = true;
            let name = operation.pool.clone();
            if operation.error.is_some() {
                self.pools.get_mut(&name).unwrap()["provisioningState"] = json!("Failed");
            } else if operation.is_deletion {
                self.pools.remove(&name);
                self.shut_down(&name, |_| true);
            } else {
                self.pools.get_mut(&name).unwrap()["provisioningState"] = json!("Succeeded");
                if self.machines.iter().all(|(pool, _)| *pool != name) {
                    self.boot(&name, 0);
                }
            }
        }
    }

    fn begin(&mut self, pool: &str, is_deletion: bool, error: Option<Value>) -> usize {
        self.operations.push(Operation { pool: pool.into(), is_deletion, has_ended: false, error });
        self.operations.len() - 1
    }

    fn check_idle(&self, pool: &str) -> Result<(), Refusal> {
        if self.operations.iter().any(|operation| operation.pool == pool && !operation.has_ended) {
            return Err(refusal(409, "OperationNotAllowed", "There's an in progress operation on the node pool."));
        }
        Ok(())
    }
}
