//! Performs the actions that the decisions ask for, and decides nothing.

mod moves;
mod reads;
mod reports;
mod writes;

use std::sync::Arc;

use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use tokio::task::JoinSet;
use tracing::{debug, warn};

use self::reports::Reporter;
use super::Context;
use crate::cloud::Provider;
use crate::cluster::{Cluster, Failed, Job};
use crate::decide::{Action, Answer, Outcome, Task};
use crate::state::off_thread;

struct Executor {
    context: Arc<Context>,
    reporter: Reporter,
}

/// Runs for one term of leadership. Dropping it ends every job.
pub(super) async fn run(context: Arc<Context>) {
    let (state, mut jobs) = (&context.state, JoinSet::new());
    let executor = Arc::new(Executor { context: context.clone(), reporter: Reporter::default() });
    loop {
        // A long run of decisions must not keep the watches from their turn.
        tokio::task::consume_budget().await;
        match state.change(Cluster::poll) {
            Some(job) if job.sequences.is_empty() => executor.finish(&job.task),
            Some(job) => drop(jobs.spawn(context.lease_deadline.bound(executor.clone().perform_job(job)))),
            None => {
                let wait = state.read(Cluster::next_due).map(|due| due.duration_since(Timestamp::now()));
                let due = OptionFuture::from(wait.map(|wait| tokio::time::sleep(wait.try_into().unwrap_or_default())));
                tokio::select! {
                    () = state.task_due.notified() => {}
                    Some(()) = due => {}
                    Some(ended) = jobs.join_next() => {
                        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    }
                }
            }
        }
    }
}

impl Executor {
    async fn perform_job(self: Arc<Self>, Job { task, sequences }: Job) {
        join_all(sequences.into_iter().map(|sequence| self.perform_sequence(&task, sequence))).await;
        self.finish(&task);
    }

    async fn perform_sequence(&self, task: &Task, sequence: Vec<Action>) {
        let context = &*self.context;
        for action in sequence {
            // The futures of calls are large, and a job may have a thousand sequences.
            let outcome = match action {
                Action::Write(write) => {
                    let result = Box::pin(writes::perform(context, &write)).await;
                    write.outcome(result)
                }
                Action::Read(read) => Outcome::Answered(Box::pin(reads::perform(context, read)).await),
                Action::Launch(request) => {
                    let launched = context.provider.launch(&request).await;
                    Outcome::Answered(Answer::Launch(request, launched))
                }
                Action::Compute(work) => Outcome::Answered(Answer::Computed(Box::new(off_thread(|| work.run()).await))),
                Action::Reach(milestone) => Outcome::Answered(Answer::Reached(milestone)),
                Action::Report(report) => {
                    self.reporter.report(context, report);
                    continue;
                }
            };
            if !context.state.change(|cluster, now| cluster.record(task, outcome, now)) {
                return;
            }
        }
    }

    fn finish(&self, task: &Task) {
        match self.context.state.change(|cluster, now| cluster.finish(task, now)) {
            Some(Failed { failure, is_news: true }) if !failure.is_outage() => warn!("cannot {task}: {failure}"),
            Some(Failed { failure, .. }) => debug!("cannot {task}: {failure}"),
            None => {}
        }
    }
}
