//! What a new leader does before anything else: it learns what the last one knew.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::planning::{self, Demand, headroom};
use super::{Flow, Pass, Requeue, Stop, Update, learned};
use crate::model::{CopyOnWrite, Name};

const CATCH_UP_POLL: SignedDuration = SignedDuration::from_millis(20);
/// A claim that cannot be read never shows in the Store.
const CATCH_UP_LIMIT: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) enum Start {
    #[default]
    Reading,
    /// Gives the watch a moment to show the claims that the last leader wrote last, which are here by UID.
    CatchingUp {
        unseen: CopyOnWrite<HashSet<Name>>,
        until: Timestamp,
    },
    /// Where headroom is held is not stored. It is put on the nodes that there are before any is taken for empty.
    RestoringHeadroom,
    Over,
}

impl Start {
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Over)
    }
}

pub(super) fn decide(pass: &mut Pass) -> Flow {
    match &mut pass.memory.start {
        Start::Reading => {
            let unseen = pass.live_claims()?.uids.clone().into();
            go_on_after_failure(learned::load(pass))?;
            pass.memory.start = Start::CatchingUp { unseen, until: pass.now + CATCH_UP_LIMIT };
            Ok(Requeue::by(pass.now))
        }
        Start::CatchingUp { unseen, until } => {
            for claim in pass.store.fleet.claims() {
                unseen.remove(&claim.uid);
            }
            if !unseen.is_empty() && pass.now < *until {
                return Ok(pass.after(CATCH_UP_POLL));
            }
            go_on_after_failure(headroom::read_buffers(pass))?;
            let pods = headroom::compare(pass.inputs()).lacking;
            if !pods.is_empty() {
                planning::submit(pass, Demand::Headroom { pods, may_launch: false });
            }
            pass.memory.start = Start::RestoringHeadroom;
            Ok(Requeue::by(pass.now))
        }
        Start::RestoringHeadroom if !pass.memory.plans.is_busy() => {
            pass.memory.start = Start::Over;
            pass.update(Update::WakeAll);
            Ok(Requeue::ON_CHANGE)
        }
        Start::RestoringHeadroom => Ok(pass.within(CATCH_UP_POLL)),
        Start::Over => Ok(Requeue::ON_CHANGE),
    }
}

/// One object that cannot be read must not idle the leader. Its own task reports the failure, and tries again.
fn go_on_after_failure<T>(outcome: Flow<T>) -> Flow<()> {
    match outcome {
        Err(Stop::Asked) => Err(Stop::Asked),
        Ok(_) | Err(Stop::Failed(_)) => Ok(()),
    }
}
