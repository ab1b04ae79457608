//! What is to happen at which time.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use tenon::decide::{Action, Outcome, Task};

use crate::replica::Message;
use crate::script::Event;

pub enum Timer {
    Second,
    Script(Event),
    /// A replica's process starts.
    Start(usize),
    Deliver(usize, Box<Message>),
    Perform(Box<Sequence>),
}

/// What is left of one sequence of the leader's actions.
pub struct Sequence {
    pub task: Task,
    /// What came of the last action, which is on its way back to the leader.
    pub outcome: Option<Outcome>,
    pub actions: VecDeque<Action>,
}

/// Timers for the same time fire in the order in which they were set.
#[derive(Default)]
pub struct Timers {
    pending: BTreeMap<(Timestamp, u64), Timer>,
    count: u64,
}

impl Timers {
    pub fn set(&mut self, at: Timestamp, timer: Timer) {
        self.count += 1;
        self.pending.insert((at, self.count), timer);
    }

    pub fn next_at(&self) -> Timestamp {
        self.pending.first_key_value().unwrap().0.0
    }

    pub fn pop(&mut self) -> Timer {
        self.pending.pop_first().unwrap().1
    }

    pub fn cancel(&mut self, is_cancelled: impl Fn(&Timer) -> bool) {
        self.pending.retain(|_, timer| !is_cancelled(timer));
    }
}
