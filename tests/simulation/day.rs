//! The virtual clock: takes the world, the script and the replicas through a day, one thing after another.

use jiff::{SignedDuration, Timestamp};
use tenon::cluster::Job;
use tenon::decide::{Action, Answer, Outcome, Task};

use crate::promises::{Broken, Promises, Settling};
use crate::replica::{Replica, kinds};
use crate::replicas::Replicas;
use crate::script::{Event, MIDNIGHT, Script};
use crate::tally::Tally;
use crate::timers::{Sequence, Timer, Timers};
use crate::world::api_server::CLAIMS;
use crate::world::{Fault, World, daemons, devices, nodes, pods, queue, scheduler, volumes, workloads};
use crate::{calls, mins, secs};

const STILL_FOR: SignedDuration = mins(60);
/// While nothing changes, the world's controllers are run only this often.
const QUIET_STEP: SignedDuration = secs(5);

pub struct Day {
    seed: u64,
    end: Timestamp,
    world: World,
    promises: Promises,
    replicas: Replicas,
    timers: Timers,
    /// The API server's version when the controllers last ran, and when that was.
    last_step: (u64, Timestamp),
    tally: Tally,
}

impl Day {
    pub fn new(Script { seed, end, rng, setup, apps, events }: Script) -> Self {
        let (promises, replicas, mut timers, last_step, tally): (_, _, Timers, _, _) = Default::default();
        let starts = (0..=usize::from(setup.has_standby)).map(Timer::Start);
        starts.chain([Timer::Second]).for_each(|timer| timers.set(MIDNIGHT, timer));
        events.into_iter().for_each(|(at, event)| timers.set(at, Timer::Script(event)));
        Self { seed, end, world: World::new(setup, apps, rng), promises, replicas, timers, last_step, tally }
    }

    /// A failure has the seed, the promise that was broken, and the events that led there.
    pub fn run(mut self) -> Result<Tally, String> {
        self.run_and_settle()
            .map_err(|broken| self.describe(broken))
            .map(|()| self.tally.with_bindings(&self.world.bindings))
    }

    fn run_and_settle(&mut self) -> Result<(), Broken> {
        self.run_until(self.end)?;
        let mut settling = Settling::new(&self.world);
        loop {
            let next_look = settling.deadline.min(self.world.now + mins(60));
            settling.extend(&self.world, self.replicas.term.as_ref().map(|term| term.began), next_look);
            if self.world.now >= settling.deadline {
                break;
            }
            self.run_until(next_look)?;
        }
        self.promises.expect_stillness(&self.world)?;
        self.run_until(self.world.now + STILL_FOR)
    }

    /// Goes on until this long after midnight, and panics if a promise is broken.
    pub fn until(&mut self, time: SignedDuration) -> (&World, &Tally) {
        self.quietly_until(time);
        // Shown only if the test fails.
        println!("{}\n", self.world.trace.about(&[], self.world.now));
        (&self.world, &self.tally)
    }

    /// The same without the trace.
    pub fn quietly_until(&mut self, time: SignedDuration) -> (&World, &Tally) {
        self.run_until(MIDNIGHT + time).unwrap_or_else(|broken| panic!("{}", self.describe(broken)));
        (&self.world, &self.tally)
    }

    /// What the leader says of a pod or a node.
    pub fn explain(&mut self, name: &str) -> String {
        self.replicas.leader().unwrap().explain(&[name.into()], self.world.now)
    }

    fn describe(&mut self, Broken { promise, what, mut subjects }: Broken) -> String {
        let (seed, World { now, setup, trace, api, .. }) = (self.seed, &self.world);
        let reasons = self.replicas.leader().map(|leader| leader.explain(&subjects, *now)).unwrap_or_default();
        subjects.extend(api.nodes.keys().filter(|node| reasons.contains(node.as_str())).cloned());
        let (time, trace) = (now.strftime("%dT%T"), trace.about(&subjects, *now));
        format!(
            "seed {seed} broke promise {promise} at {time}: {what}\n  Tenon explains: {reasons}\n  {setup:?}\n{trace}"
        )
    }

    fn run_until(&mut self, end: Timestamp) -> Result<(), Broken> {
        while self.world.now < end {
            let timer_at = self.timers.next_at();
            let task_at =
                self.replicas.leader().and_then(|leader| leader.cluster.next_due()).filter(|due| *due < timer_at);
            self.world.now = self.world.now.max(task_at.unwrap_or(timer_at));
            match task_at.is_none().then(|| self.timers.pop()) {
                None => self.decide()?,
                Some(Timer::Second) => self.pass_second()?,
                Some(Timer::Perform(sequence)) => self.perform(*sequence)?,
                Some(Timer::Script(event)) => self.befall(event),
                Some(Timer::Start(index)) => {
                    self.replicas.all[index].get_or_insert_with(|| Replica::start(&mut self.world));
                    self.replicas.show_steering_lease(self.world.now);
                }
                Some(Timer::Deliver(index, message)) => {
                    self.replicas.all[index].as_mut().unwrap().receive(*message, self.world.now)
                }
            }
            for (kind, event) in std::mem::take(&mut self.world.api.news) {
                self.world.scheduler.note(&event);
                self.replicas.send(&mut self.timers, |replica| replica.send(&mut self.world, kind, &event));
            }
        }
        Ok(())
    }

    fn pass_second(&mut self) -> Result<(), Broken> {
        let (now, Self { world, replicas, timers, promises, last_step, tally, end, .. }) = (self.world.now, self);
        timers.set(now + secs(1), Timer::Second);
        replicas.send(timers, |replica| replica.list(world));
        replicas.all.iter_mut().flatten().for_each(|replica| replica.tick(world));
        replicas.elect(world);
        if world.api.version != last_step.0 || last_step.1 + QUIET_STEP <= now {
            *last_step = (world.api.version, now);
            nodes::step(world);
            pods::step(world);
            queue::step(world);
            workloads::step(world);
            devices::step(world);
            daemons::step(world);
            volumes::step(world);
            scheduler::step(world, replicas.extender().filter(|_| world.setup.scheduler_calls_extender));
            replicas.share_extender_calls(now);
        }
        scheduler::bind(world, replicas.leader().map(|leader| &mut leader.cluster));
        replicas.advertise_leader(now);
        tally.dollars += world.cloud.machines.values().map(|machine| machine.price.hourly()).sum::<f64>() / 3600.0;
        if now.as_second() % 3600 == 0 && now < *end {
            tally.node_hours += world.api.nodes.len() as u64;
        }
        promises.check_second(world, replicas.leader().as_deref())
    }

    fn decide(&mut self) -> Result<(), Broken> {
        let (cluster, now) = (&mut self.replicas.leader().unwrap().cluster, self.world.now);
        let Some(job) = cluster.poll(now) else { return Ok(()) };
        self.promises.check_job(&self.world, &job)?;
        let Job { task, sequences } = job;
        if sequences.is_empty() {
            cluster.finish(&task, now);
            return Ok(());
        }
        self.replicas.term.as_mut().unwrap().jobs.insert(task.clone(), sequences.len());
        sequences
            .into_iter()
            .for_each(|it| self.send_off(Sequence { task: task.clone(), outcome: None, actions: it.into() }));
        Ok(())
    }

    /// Every call takes a moment. A launch takes longer, and so does a search, during which its input goes stale.
    fn send_off(&mut self, sequence: Sequence) {
        let launch = self.world.setup.delays.launch_call;
        let longest = match &sequence.outcome {
            Some(Outcome::Answered(Answer::Launch(..))) => launch,
            Some(Outcome::Answered(Answer::Computed(_))) if sequence.task == Task::Search => launch * 2,
            Some(Outcome::Answered(Answer::Computed(_))) if sequence.task == Task::Plan => launch / 3,
            _ => 40,
        };
        self.timers.set(
            self.world.now + SignedDuration::from_millis(self.world.rng.i64(1..longest)),
            Timer::Perform(Box::new(sequence)),
        );
    }

    fn perform(&mut self, Sequence { task, outcome, mut actions }: Sequence) -> Result<(), Broken> {
        let (now, term) = (self.world.now, self.replicas.term.as_mut().unwrap());
        let leader = self.replicas.all[term.leader].as_mut().unwrap();
        let goes_on = outcome.is_none_or(|outcome| leader.cluster.record(&task, outcome, now));
        let Some(action) = actions.pop_front().filter(|_| goes_on) else {
            let left = term.jobs.remove(&task).unwrap() - 1;
            if left > 0 {
                term.jobs.insert(task, left);
            } else if let Some(failed) = leader.cluster.finish(&task, now) {
                self.world.note(format!("Tenon cannot {task}: {}", failed.failure));
            }
            return Ok(());
        };
        self.promises.check_action(&self.world, &action)?;
        self.tally.count(&action);
        let is_write = matches!(action, Action::Write(_) | Action::Launch(_));
        let outcome = calls::perform(&mut self.world, &mut leader.journal, action);
        match &mut term.crash {
            &mut Some((0, down_for)) if is_write => {
                let leader = term.leader;
                self.replicas.kill(leader, down_for, &mut self.world, &mut self.timers);
            }
            crash => {
                crash.iter_mut().for_each(|(writes, _)| *writes -= u32::from(is_write));
                self.send_off(Sequence { task, outcome, actions });
            }
        }
        Ok(())
    }

    fn befall(&mut self, event: Event) {
        let (now, Self { world, replicas, timers, promises, .. }) = (self.world.now, self);
        promises.note_change();
        world.undergo(event);
        match event {
            Event::Begin(Fault::ClaimsUnserved, _) => {
                replicas.send(timers, |it| [it.break_watch(world, CLAIMS, now + secs(1))])
            }
            Event::Relist => {
                let kinds = kinds(world);
                let (kind, until) = (kinds[world.rng.usize(..kinds.len())], now + secs(world.rng.i64(1..40)));
                replicas.send(timers, |replica| [replica.break_watch(world, kind, until)]);
            }
            Event::Crash { after_writes, down_for } => {
                replicas.term.iter_mut().for_each(|it| it.crash = Some((after_writes, down_for)))
            }
            Event::RestartBoth => {
                (0..replicas.all.len()).for_each(|index| replicas.kill(index, secs(5), world, timers))
            }
            Event::LoseLease => replicas.end_term(timers, now),
            _ => {}
        }
    }
}
