mod binding;

use jiff::SignedDuration;

use super::*;
use crate::decide::{Action, Answer, Failure, Outcome, Read};
use crate::model::{Buffer, BufferSource, Name};
use crate::store::{Kind, StoredBuffer, WatchState};

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

fn synced() -> Cluster {
    let mut cluster = Cluster::new(Config::default());
    cluster.apply(Event::Watch(Kind::Pod, WatchState::Current), NOW);
    cluster
}

#[test]
fn a_buffer_whose_source_cannot_be_read_does_not_idle_a_new_leader() {
    let (mut cluster, name) = (synced(), Name::from("spare"));
    let buffer = Buffer {
        namespace: name.clone(),
        name: name.clone(),
        uid: name.clone(),
        source: BufferSource::PodTemplate(name.clone()),
        replicas: Some(1),
        percentage: None,
        limits: Default::default(),
    };
    let stored =
        StoredBuffer { namespace: name.clone(), name: name.clone(), buffer: Ok(buffer), status: Default::default() };
    cluster.apply(Event::Buffer(name.clone(), Box::new(stored)), NOW);
    cluster.begin_leading(0, NOW);
    while let Some(Job { task: task @ Task::Start, sequences }) = cluster.poll(NOW) {
        for action in sequences.into_iter().flatten() {
            let answer = match action {
                Action::Read(Read::Claims) => Answer::Claims(Ok(Default::default())),
                Action::Read(Read::Learned) => Answer::Learned(Ok(Default::default())),
                _ => Answer::Headroom(name.clone(), Err(Failure::Api { code: 500, message: "corrupt".into() })),
            };
            cluster.record(&task, Outcome::Answered(answer), NOW);
        }
        cluster.finish(&task, NOW);
    }
    assert!(std::iter::from_fn(|| cluster.poll(NOW)).any(|job| job.task == Task::Collect));
}

#[test]
fn while_a_watch_lists_again_nothing_is_decided_and_steering_goes_on_for_a_time() {
    let mut cluster = synced();
    cluster.begin_leading(0, NOW);
    cluster.apply(Event::Watch(Kind::Pod, WatchState::Behind), NOW);
    assert!(cluster.poll(NOW).is_none());
    assert_eq!([1, 3].map(|minutes| cluster.view().may_steer(NOW + SignedDuration::from_mins(minutes))), [true, false]);
}
