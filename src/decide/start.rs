//! What a new leader does before anything else: it learns what the last one knew.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::planning::{self, Demand, headroom};
use super::{Answer, Flow, Pass, Read, Requeue, Update};
use crate::model::{CopyOnWrite, Name};
use crate::store::Event;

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
            let observed = pass.ask(Read::ObservedAllocatable, |answer| match answer {
                Answer::ObservedAllocatable(reply) => Some(reply),
                _ => None,
            })?;
            let unseen = pass.live_claims()?.uids.clone().into();
            pass.update(Update::Store(Event::ObservedAllocatable(observed.clone())));
            pass.memory.stored_allocatable = observed.into();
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
            headroom::read_buffers(pass)?;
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
