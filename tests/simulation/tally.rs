//! How much has happened, which shows that the days test something.

use std::iter::Sum;

use tenon::decide::{Action, Report, Write};

#[derive(Debug, Default)]
pub struct Tally {
    pub launches: u64,
    pub moves: u64,
    pub evictions: u64,
    pub surges: u64,
    pub node_hours: u64,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(days: I) -> Self {
        days.fold(Self::default(), |a, b| Self {
            launches: a.launches + b.launches,
            moves: a.moves + b.moves,
            evictions: a.evictions + b.evictions,
            surges: a.surges + b.surges,
            node_hours: a.node_hours + b.node_hours,
        })
    }
}

impl Tally {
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
