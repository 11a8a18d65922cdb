//! Jobs that come while a shard's script is under way share its next one.

use std::collections::VecDeque;
use std::sync::Mutex;

use runtime::lock;
use tokio::sync::oneshot;

use super::{Answers, Submission};
use crate::Error;
use crate::jobs::shard::Shard;

/// No request is longer, and a script takes no further request once it has either.
const MOST_JOBS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;

struct Request {
    jobs: Vec<Submission>,
    reply_to: oneshot::Sender<Answers>,
}

#[derive(Default)]
pub(in crate::jobs) struct Batcher {
    /// None while no task is sending. Each caller waits for its answers, which bounds it.
    waiting: Mutex<Option<VecDeque<Request>>>,
}

impl Batcher {
    /// Returns whether a task must be started.
    fn push(&self, request: Request) -> bool {
        let mut waiting = lock(&self.waiting);
        let was_idle = waiting.is_none();
        waiting.get_or_insert_default().push_back(request);
        was_idle
    }

    /// The oldest requests. When there are none, the task is to end.
    fn take_batch(&self) -> Vec<Request> {
        let mut waiting = lock(&self.waiting);
        let mut batch = Vec::new();
        let mut jobs = 0;
        let mut bytes = 0;
        while jobs < MOST_JOBS
            && bytes < MOST_BYTES
            && let Some(request) = waiting.as_mut().and_then(VecDeque::pop_front)
        {
            jobs += request.jobs.len();
            bytes += request.jobs.iter().map(Submission::bytes).sum::<usize>();
            batch.push(request);
        }
        if batch.is_empty() {
            *waiting = None;
        }
        batch
    }

    fn take_all(&self) -> VecDeque<Request> {
        lock(&self.waiting)
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }
}

impl Shard {
    /// Puts the jobs in line at once, and gives a way to wait for their answers.
    pub(super) fn submit(
        &self,
        mut jobs: Vec<Submission>,
    ) -> impl Future<Output = Answers> + use<> {
        let mut replies = Vec::new();
        while !jobs.is_empty() {
            let later = jobs.split_off(jobs.len().min(MOST_JOBS));
            let (reply_to, reply) = oneshot::channel();
            replies.push((jobs.len(), reply));
            if self.state().batcher.push(Request { jobs, reply_to }) {
                tokio::spawn(self.clone().send_batches());
            }
            jobs = later;
        }
        async move {
            let mut answers = Vec::new();
            for (count, reply) in replies {
                let lost = |_| vec![Err(Error::unexpected().into()); count];
                answers.extend(reply.await.unwrap_or_else(lost));
            }
            answers
        }
    }

    async fn send_batches(self) {
        let batcher = &self.state().batcher;
        loop {
            // Requests that have already arrived get to join in.
            tokio::task::yield_now().await;
            let mut jobs = Vec::new();
            let mut callers = Vec::new();
            for request in batcher.take_batch() {
                callers.push((request.jobs.len(), request.reply_to));
                jobs.extend(request.jobs);
            }
            if callers.is_empty() {
                return;
            }
            Submission::form_lots(&mut jobs);
            match self.run_submit(&jobs, None).await {
                Ok(answers) => {
                    let mut answers = answers.into_iter();
                    for (count, reply_to) in callers {
                        drop(reply_to.send(answers.by_ref().take(count).collect()));
                    }
                }
                Err(error) => {
                    // In an outage, those behind would each wait out a timeout of their own.
                    let behind = batcher.take_all().into_iter();
                    callers.extend(behind.map(|request| (request.jobs.len(), request.reply_to)));
                    for (count, reply_to) in callers {
                        drop(reply_to.send(vec![Err(error.clone().into()); count]));
                    }
                }
            }
        }
    }
}
