//! Which task is decided when. As in a controller's work queue, a task is never decided twice at once, many wakes count
//! as one, and a task that fails backs off.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem;

use fastrand::Rng;
use itertools::chain;
use jiff::{SignedDuration, Timestamp};

use crate::decide::{Answer, Failure, Requeue, Stop, Task};
use crate::model::timing::CALL_BACKOFF;

/// An edit of a pool can call for a write to each of its claims. Those that wait for a turn take little memory, and hold
/// up no launch.
const ROUTINE_JOBS_AT_ONCE: usize = 64;
/// A clock that goes back by more than this has been set.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug)]
pub(super) struct WorkQueue {
    /// A task that waits for nothing but a change has no entry.
    entries: HashMap<Task, Entry>,
    due: BTreeSet<(Timestamp, Task)>,
    /// Routine tasks that are due, and wait for a turn.
    waiting: VecDeque<Task>,
    routine_jobs: usize,
    latest_time: Timestamp,
    rng: Rng,
}

#[derive(Debug, Default)]
struct Entry {
    /// The task is in [`WorkQueue::due`] under this time, unless it has a job.
    due: Option<Timestamp>,
    not_before: Option<Timestamp>,
    /// A wake that came during the present pass, whose answers may be older than that.
    woken: Option<Timestamp>,
    job: Option<Box<JobState>>,
    answers: Vec<Answer>,
    /// How many passes in a row have failed, and how the last one did.
    failures: Option<Box<(u32, Failure)>>,
}

#[derive(Debug, Default)]
struct JobState {
    is_routine: bool,
    /// `None` if the decision has asked for something.
    requeue: Option<Requeue>,
    is_answered: bool,
    failure: Option<Failure>,
}

/// A task that has failed, and will be tried again.
#[derive(Debug)]
pub struct Failed {
    pub failure: Failure,
    /// False if the task's last pass failed in the same way.
    pub is_news: bool,
}

impl WorkQueue {
    pub fn new(seed: u64) -> Self {
        let (entries, due, waiting) = Default::default();
        Self { entries, due, waiting, routine_jobs: 0, latest_time: Timestamp::MIN, rng: Rng::with_seed(seed) }
    }

    pub fn contains(&self, task: &Task) -> bool {
        self.entries.contains_key(task)
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        let has_turn = !self.waiting.is_empty() && self.routine_jobs < ROUTINE_JOBS_AT_ONCE;
        if has_turn { Some(Timestamp::MIN) } else { self.due.first().map(|(at, _)| *at) }
    }

    /// Has the task decided by this time, or as soon after it as the task allows.
    pub fn wake(&mut self, task: Task, at: Timestamp) {
        let entry = self.entries.entry(task.clone()).or_default();
        let at = entry.not_before.map_or(at, |not_before| not_before.max(at));
        if entry.due.is_some_and(|due| due <= at) {
            return;
        }
        let old = entry.due.replace(at);
        if entry.job.is_none() {
            if let Some(old) = old {
                self.due.remove(&(old, task.clone()));
            }
            self.due.insert((at, task));
        }
    }

    /// The next task that is due, with the answers that it has been given. It has a job until [`Self::finish`].
    pub fn pop(&mut self, now: Timestamp, is_routine: impl Fn(&Task) -> bool) -> Option<(Task, Vec<Answer>)> {
        let has_turn = self.routine_jobs < ROUTINE_JOBS_AT_ONCE;
        while self.due.first().is_some_and(|(at, _)| *at <= now) {
            let (_, task) = self.due.pop_first()?;
            let entry = self.entries.get_mut(&task)?;
            // An answer goes stale, so a task that has one waits for no turn.
            let is_routine = entry.answers.is_empty() && is_routine(&task);
            entry.job = Some(Box::new(JobState { is_routine, ..JobState::default() }));
            if !is_routine || has_turn && self.waiting.is_empty() {
                return self.begin(task);
            }
            self.waiting.push_back(task);
        }
        let task = has_turn.then(|| self.waiting.pop_front())??;
        self.begin(task)
    }

    fn begin(&mut self, task: Task) -> Option<(Task, Vec<Answer>)> {
        let entry = self.entries.get_mut(&task)?;
        (entry.due, entry.not_before) = (None, None);
        self.routine_jobs += usize::from(entry.job.as_ref()?.is_routine);
        Some((task, mem::take(&mut entry.answers)))
    }

    /// `answers` are those that the decision has not used up.
    pub fn note_decision(&mut self, task: &Task, next: Result<Requeue, Stop>, answers: Vec<Answer>) {
        let Some(Entry { job: Some(job), answers: kept, .. }) = self.entries.get_mut(task) else { return };
        match next {
            Ok(requeue) => job.requeue = Some(requeue),
            Err(Stop::Asked) => *kept = answers,
            Err(Stop::Failed(failure)) => job.failure = Some(failure),
        }
    }

    pub fn note_answer(&mut self, task: &Task, answer: Answer) {
        if let Some(Entry { job: Some(job), answers, .. }) = self.entries.get_mut(task) {
            job.is_answered |= !answer.outlives_its_pass();
            answers.push(answer);
        }
    }

    pub fn note_failure(&mut self, task: &Task, failure: Failure) {
        if let Some(Entry { job: Some(job), .. }) = self.entries.get_mut(task) {
            job.failure.get_or_insert(failure);
        }
    }

    pub fn finish(&mut self, task: &Task, now: Timestamp) -> Option<Failed> {
        let mut entry = self.entries.remove(task)?;
        let JobState { is_routine, requeue, is_answered, failure } = *entry.job.take().unwrap_or_default();
        self.routine_jobs -= usize::from(is_routine);
        let (woken, has_asked) = (chain(entry.due.take(), entry.woken.take()).min(), requeue.is_none() && is_answered);
        entry.woken = woken.filter(|_| has_asked);
        let failed = failure.map(|failure| entry.count(failure));
        let requeue = match (&entry.failures, requeue) {
            _ if has_asked => Requeue::by(Timestamp::MIN),
            (Some(failures), _) if failed.is_some() => {
                Requeue::at(now + CALL_BACKOFF.jittered(failures.0 - 1, &mut self.rng))
            }
            // What the task asked for was left out, since a write before it did not happen.
            (_, None) => Requeue::at(now + CALL_BACKOFF.first),
            (_, Some(requeue)) => {
                entry.failures = None;
                requeue
            }
        };
        entry.answers.retain(|answer| has_asked || answer.outlives_its_pass());
        entry.not_before = requeue.not_before;
        let due = chain(woken, requeue.at_latest).min();
        if due.is_some() || entry.not_before.is_some() || !entry.answers.is_empty() {
            self.entries.insert(task.clone(), entry);
            due.inspect(|at| self.wake(task.clone(), *at));
        }
        failed
    }

    /// Answers that came before or during an outage of the watches prove nothing about the cluster after it.
    pub fn forget_stale_answers(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.answers.retain(Answer::outlives_its_pass));
    }

    /// If the clock has been set back, no task waits for it to catch up.
    pub fn note_time(&mut self, now: Timestamp) {
        if mem::replace(&mut self.latest_time, now).duration_since(now) > CLOCK_TOLERANCE {
            self.entries.values_mut().for_each(|entry| entry.not_before = None);
            self.due.clone().into_iter().for_each(|(_, task)| self.wake(task, now));
        }
    }
}

impl Entry {
    fn count(&mut self, failure: Failure) -> Failed {
        let (count, last) = self.failures.take().map_or((0, None), |it| (it.0, Some(it.1)));
        self.failures = Some(Box::new((count.saturating_add(1), failure.clone())));
        Failed { is_news: last.as_ref() != Some(&failure), failure }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::Milestone;
    use crate::model::HostId;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    /// Decides the task that is due, and returns how many answers it had.
    fn decide(queue: &mut WorkQueue, now: i64, next: Result<Requeue, Stop>) -> Option<usize> {
        let (task, answers) = queue.pop(at(now), |task| matches!(task, Task::Host(_)))?;
        let count = answers.len();
        queue.note_decision(&task, next, answers);
        Some(count)
    }

    #[test]
    fn a_wake_during_a_job_counts_afterwards_but_not_before_the_task_allows() {
        let mut queue = WorkQueue::new(0);
        queue.wake(Task::Search, at(0));
        decide(&mut queue, 0, Ok(Requeue { not_before: Some(at(5)), at_latest: Some(at(60)) }));
        queue.wake(Task::Search, at(1));
        assert_eq!(queue.next_due(), None);
        queue.finish(&Task::Search, at(2));
        assert_eq!(queue.next_due(), Some(at(5)));
        queue.note_time(at(3));
        queue.note_time(at(-3600));
        assert_eq!(queue.next_due(), Some(at(-3600)));
    }

    #[test]
    fn a_wake_during_a_question_brings_another_pass_after_the_one_that_asked() {
        let mut queue = WorkQueue::new(0);
        queue.wake(Task::Statuses, at(0));
        decide(&mut queue, 0, Err(Stop::Asked));
        queue.wake(Task::Statuses, at(1));
        queue.note_answer(&Task::Statuses, Answer::Reached(Milestone::NodeClosed("a".into())));
        for (now, answers) in [(2, Some(1)), (3, Some(0)), (4, None)] {
            queue.finish(&Task::Statuses, at(now));
            assert_eq!(decide(&mut queue, now, Ok(Requeue::ON_CHANGE)), answers);
        }
    }

    #[test]
    fn answers_last_for_one_pass_and_failures_are_counted_across_its_questions() {
        let (mut queue, mut now, mut pauses) = (WorkQueue::new(0), 0, Vec::new());
        queue.wake(Task::Collect, at(0));
        for is_first in [true, false, false, false, false, false, false, false] {
            assert_eq!(decide(&mut queue, now, Err(Stop::Asked)), Some(0));
            queue.note_answer(&Task::Collect, Answer::Reached(Milestone::NodeClosed("a".into())));
            queue.finish(&Task::Collect, at(now));
            assert_eq!(decide(&mut queue, now, Err(Stop::Failed(Failure::Other("no".into())))), Some(1));
            assert_eq!(queue.finish(&Task::Collect, at(now)).unwrap().is_news, is_first);
            pauses.push(queue.next_due().unwrap().duration_since(at(now)).as_secs_f64());
            now += 100;
        }
        assert!(pauses[0] < 0.4 && (7.5..=12.5).contains(&pauses[7]), "{pauses:?}");
    }

    #[test]
    fn routine_jobs_take_turns_and_hold_up_no_other_task() {
        let (mut queue, host) = (WorkQueue::new(0), |n: usize| Task::Host(HostId::Node(format!("{n:03}").into())));
        (0..100).for_each(|n| queue.wake(host(n), at(0)));
        queue.wake(Task::Plan, at(1));
        let begun: Vec<_> =
            std::iter::from_fn(|| queue.pop(at(1), |task| *task != Task::Plan)).map(|it| it.0).collect();
        assert_eq!((begun.len(), begun.last(), queue.next_due()), (ROUTINE_JOBS_AT_ONCE + 1, Some(&Task::Plan), None));
        queue.note_decision(&host(0), Ok(Requeue::ON_CHANGE), Vec::new());
        queue.finish(&host(0), at(1));
        assert_eq!(queue.pop(at(1), |_| true).unwrap().0, host(ROUTINE_JOBS_AT_ONCE));
        assert!(!queue.contains(&host(0)));
    }
}
