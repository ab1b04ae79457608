//! How much has happened, which shows that the days test something.

use std::iter::Sum;

use tenon::decide::{Action, Report, Write};

use crate::world::bindings::Bindings;

#[derive(Debug, Default)]
pub struct Tally {
    pub launches: u64,
    pub moves: u64,
    pub evictions: u64,
    pub surges: u64,
    pub node_hours: u64,
    pub bound: u64,
    pub redirected: u64,
    pub denied: u64,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(days: I) -> Self {
        days.fold(Self::default(), |a, b| Self {
            launches: a.launches + b.launches,
            moves: a.moves + b.moves,
            evictions: a.evictions + b.evictions,
            surges: a.surges + b.surges,
            node_hours: a.node_hours + b.node_hours,
            bound: a.bound + b.bound,
            redirected: a.redirected + b.redirected,
            denied: a.denied + b.denied,
        })
    }
}

impl Tally {
    pub fn with_bindings(self, bindings: &Bindings) -> Self {
        Self { bound: bindings.by_tenon, redirected: bindings.redirected, denied: bindings.denied, ..self }
    }

    pub fn count(&mut self, action: &Action) {
        match action {
            Action::Write(Write::CreateClaim(..)) => self.launches += 1,
            Action::Report(Report::MoveBegun { .. }) => self.moves += 1,
            Action::Report(Report::Normal(_, "Evicted", _)) => self.evictions += 1,
            Action::Write(Write::DetachPod(_)) => self.surges += 1,
            _ => {}
        }
    }
}
