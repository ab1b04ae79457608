//! Tenon's two replicas, and the Lease that one of them holds.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tenon::api::lease::{Leader, Steering};
use tenon::cluster::Cluster;
use tenon::decide::Task;
use tenon::store::Event;

use crate::replica::{Message, Replica};
use crate::secs;
use crate::timers::{Timer, Timers};
use crate::world::World;

const LEASE_DURATION: SignedDuration = secs(15);

#[derive(Default)]
pub struct Replicas {
    /// `None` while the process is down.
    pub all: [Option<Replica>; 2],
    pub term: Option<Term>,
    lease_lapses_at: Timestamp,
    steering: Steering,
}

#[derive(Default)]
pub struct Term {
    pub leader: usize,
    pub began: Timestamp,
    /// How many sequences of each job have not ended.
    pub jobs: BTreeMap<Task, usize>,
    /// After how many more writes the leader is killed, and for how long.
    pub crash: Option<(u32, SignedDuration)>,
}

impl Replicas {
    pub fn leader(&mut self) -> Option<&mut Replica> {
        self.all[self.term.as_ref()?.leader].as_mut()
    }

    /// The scheduler keeps one connection, to the first replica that is ready.
    pub fn extender(&mut self) -> Option<&mut Cluster> {
        self.all
            .iter_mut()
            .flatten()
            .map(|replica| &mut replica.cluster)
            .find(|it| it.view().store.watches.have_been_current)
    }

    /// Sends each replica what its watches have for it.
    pub fn send<M>(&mut self, timers: &mut Timers, mut messages: impl FnMut(&mut Replica) -> M)
    where
        M: IntoIterator<Item = (Timestamp, Message)>,
    {
        for (index, replica) in self.all.iter_mut().enumerate() {
            replica
                .iter_mut()
                .flat_map(&mut messages)
                .for_each(|(at, message)| timers.set(at, Timer::Deliver(index, Box::new(message))));
        }
    }

    pub fn share_extender_calls(&mut self, now: Timestamp) {
        let Some(calls) = self.all.iter().flatten().find_map(|it| it.cluster.view().extender.detection.to_share(now))
        else {
            return;
        };
        self.steering.extender_calls = calls;
        self.show_steering_lease(now);
    }

    pub fn advertise_leader(&mut self, now: Timestamp) {
        let steered_by = self.leader().and_then(|leader| leader.cluster.steered_by(now));
        if let Some(steered_by) =
            steered_by.filter(|it| self.steering.leader.as_ref().is_none_or(|old| old.steered_by != *it))
        {
            self.steering.leader = Some(Leader { address: String::new(), certificate: String::new(), steered_by });
            self.show_steering_lease(now);
        }
    }

    /// Also for a replica that has just started.
    pub fn show_steering_lease(&mut self, now: Timestamp) {
        for replica in self.all.iter_mut().flatten() {
            replica.cluster.apply(Event::SteeringLease(self.steering.clone().into()), now);
        }
    }

    pub fn elect(&mut self, world: &mut World) {
        if self.term.is_some() || world.now < self.lease_lapses_at {
            return;
        }
        let ready = self.all.iter().positions(|it| it.as_ref().is_some_and(|it| it.cluster.view().may_act()));
        if let Some(leader) = world.rng.choice(ready.collect_vec()) {
            self.term = Some(Term { leader, began: world.now, ..Term::default() });
            self.leader().unwrap().cluster.begin_leading(world.rng.u64(..), world.now);
            world.trace.note_general(world.now, format!("replica {leader} leads"));
        }
    }

    pub fn end_term(&mut self, timers: &mut Timers, now: Timestamp) {
        self.leader().into_iter().for_each(|leader| leader.cluster.stop_leading(now));
        timers.cancel(|timer| matches!(timer, Timer::Perform(_)));
        (self.term, self.lease_lapses_at) = (None, now + LEASE_DURATION);
    }

    pub fn kill(&mut self, index: usize, down_for: SignedDuration, world: &mut World, timers: &mut Timers) {
        world.trace.note_general(world.now, format!("replica {index} is killed"));
        self.all[index] = None;
        if self.term.as_ref().is_some_and(|term| term.leader == index) {
            self.end_term(timers, world.now);
        }
        timers.cancel(|timer| matches!(timer, Timer::Deliver(to, _) if *to == index));
        timers.set(world.now + down_for, Timer::Start(index));
    }
}
