//! Keeps what real nodes and pods have shown in a ConfigMap, so that it outlives them and Tenon.

use jiff::SignedDuration;

use super::{Answer, Flow, Milestone, Pass, Read, Requeue, Update, Write};
use crate::store::Event;

/// In a burst every new node has something to teach.
const PAUSE: SignedDuration = SignedDuration::from_secs(1);

/// Takes in what earlier leaders have stored.
pub(super) fn load(pass: &mut Pass) -> Flow<()> {
    let stored =
        pass.ask(Read::Learned, |answer| if let Answer::Learned(reply) = answer { Some(reply) } else { None })?;
    pass.update(Update::Store(Event::Learned(stored.clone())));
    pass.memory.stored_learned = Some(stored.into());
    Ok(())
}

pub(super) fn decide(pass: &mut Pass) -> Flow {
    // Writing before the ConfigMap has been read would lose what it holds.
    let Some(stored) = &pass.memory.stored_learned else { return load(pass).map(|()| Requeue::by(pass.now)) };
    let learned = pass.store.learned();
    if learned != **stored {
        let is_stored = Milestone::LearnedStored(Box::new(learned.clone()));
        pass.confirm(is_stored, |pass| pass.write(Write::StoreLearned(learned.clone())))?;
        pass.memory.stored_learned = Some(learned.into());
    }
    Ok(Requeue { not_before: Some(pass.now + PAUSE), at_latest: None })
}
