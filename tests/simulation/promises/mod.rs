//! Tenon's nine promises, as `docs/architecture.md` numbers them, checked against the world as it really is.
//!
//! `acts` looks at each action before it takes effect, and `waits` at everything that must not last. Neither calls any
//! of Tenon's decisions.

mod acts;
mod settling;
mod waits;

use jiff::Timestamp;
use tenon::cluster::Job;
use tenon::decide::{Action, Report, Write};
use tenon::model::Name;

pub use self::settling::Settling;
use self::waits::Waits;
use crate::replica::{LONGEST_LAG, Replica};
use crate::secs;
use crate::world::{World, nodes};

/// More decisions than this at one instant are a busy loop.
const MOST_JOBS_AT_AN_INSTANT: u32 = 2000;
/// Enough to replace every node and then consolidate, with nothing changing meanwhile.
const MOST_LAUNCHES_FOR_ONE_CHANGE: u32 = 80;

#[derive(Default)]
pub struct Promises {
    waits: Waits,
    jobs_at: (Timestamp, u32),
    launches_since_change: u32,
    must_stand_still: bool,
    /// How many of the overfilled nodes have been looked at.
    overfilled: usize,
}

pub struct Broken {
    pub promise: u8,
    pub what: String,
    /// The names that pick the lines of the trace.
    pub subjects: Vec<Name>,
}

type Kept = Result<(), Broken>;

fn broken<S: Into<Name>>(promise: u8, what: String, subjects: impl IntoIterator<Item = S>) -> Kept {
    Err(Broken { promise, what, subjects: subjects.into_iter().map(Into::into).collect() })
}

impl Promises {
    /// A workload has changed, or a disturbance has begun.
    pub fn note_change(&mut self) {
        self.launches_since_change = 0;
    }

    pub fn check_job(&mut self, world: &World, job: &Job) -> Kept {
        self.jobs_at = (world.now, if self.jobs_at.0 == world.now { self.jobs_at.1 + 1 } else { 0 });
        if self.jobs_at.1 > MOST_JOBS_AT_AN_INSTANT {
            return broken::<Name>(6, format!("the task to {} is decided again and again", job.task), []);
        }
        acts::check_job(world, job)
    }

    pub fn check_action(&mut self, world: &World, action: &Action) -> Kept {
        self.launches_since_change += u32::from(matches!(action, Action::Report(Report::Launched { .. })));
        if self.launches_since_change > MOST_LAUNCHES_FOR_ONE_CHANGE {
            return broken::<Name>(6, "instance after instance is launched, although nothing changes".into(), []);
        }
        let Action::Write(write) = action else { return Ok(()) };
        let is_held = |uid| world.api.pods.get(uid).is_some_and(|pod| waits::is_held_by_limit(world, pod));
        if self.must_stand_still && !matches!(write, Write::EvictPod(pod) if is_held(&pod.uid)) {
            return broken::<Name>(8, format!("a settled cluster is written to: {:.200}", format!("{write:?}")), []);
        }
        acts::check_write(world, write)
    }

    /// `leader` is `None` while no replica leads.
    pub fn check_second(&mut self, world: &World, leader: Option<&Replica>) -> Kept {
        acts::check_instances(world)?;
        self.check_bindings(world)?;
        self.waits.check(world, leader)
    }

    /// No node is overfilled while the leader answers. It cannot know at once of a binding that got past it.
    fn check_bindings(&mut self, world: &World) -> Kept {
        let new =
            &world.bindings.overfilled[std::mem::replace(&mut self.overfilled, world.bindings.overfilled.len())..];
        let is_excused = world.now <= world.bindings.unreviewed_at + LONGEST_LAG + secs(1);
        match new.iter().find(|(.., is_reviewed)| *is_reviewed && !is_excused) {
            Some((pod, node, _)) => {
                broken(1, format!("{pod} is bound to {node}, which is full"), [pod, node].map(Name::clone))
            }
            None => Ok(()),
        }
    }

    /// The faults have stopped long ago. From now on nothing may be written.
    pub fn expect_stillness(&mut self, world: &World) -> Kept {
        self.must_stand_still = true;
        if let Some(name) = marked(world) {
            return broken(8, format!("{name} is still marked for a scale-down in the end"), [name.clone()]);
        }
        waits::check_is_settled(world)
    }
}

/// A node that is a deletion candidate, or a pod with a deletion cost of Tenon's.
pub fn marked(world: &World) -> Option<&Name> {
    let mut pods = world.api.pods.values().map(|pod| &pod.seen);
    let node = world.api.nodes.iter().find(|(_, node)| nodes::has_soft_taint(node)).map(|(name, _)| name);
    node.or_else(|| pods.find(|pod| pod.deletion_cost.tenons().is_some()).map(|pod| &pod.name))
}

/// Whether the pool's limit may be what keeps a node from being launched.
fn is_near_limit(world: &World) -> bool {
    acts::cpus_of_pool(world) + 8 > world.setup.cpu_limit
}
