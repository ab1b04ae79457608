//! How much has happened, which shows that the days test something.

use std::iter::Sum;

use tenon::decide::{Action, NodeEdit, Report, Write};

use crate::world::bindings::Bindings;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub launches: u64,
    pub moves: u64,
    pub evictions: u64,
    pub surges: u64,
    /// The writes of deletion costs and of the taint on deletion candidates.
    pub marks: u64,
    pub node_hours: u64,
    /// What the machines have cost, from their launches to their ends.
    pub dollars: f64,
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
            marks: a.marks + b.marks,
            dollars: a.dollars + b.dollars,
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
            Action::Write(Write::SetDeletionCost(..) | Write::EditNode(_, NodeEdit::SetDeletionCandidate(_))) => {
                self.marks += 1
            }
            _ => {}
        }
    }
}
