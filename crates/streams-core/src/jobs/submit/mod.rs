//! Taking jobs in.

mod placement;
mod submission;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) use submission::Submission;

use super::shard::{Shard, ShardId};
use super::{JobSpec, Jobs, Submitter};
use crate::batcher::{self, MOST_ITEMS};
use crate::script::script;
use crate::{Error, Refusal, Target};
use submission::Terms;

/// For each job its id, which for a repeat is that of the first.
type Answers = Vec<Result<String, Refusal>>;

#[derive(Serialize)]
struct Submit<'a> {
    runs: Vec<Run<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    firing: Option<Firing<'a>>,
}

/// Jobs in a row that have the same terms.
#[derive(Serialize)]
struct Run<'a> {
    terms: &'a Terms,
    count: usize,
}

/// The move of a schedule from one time to the next. Times are in milliseconds since 1970.
#[derive(Serialize)]
pub(super) struct Firing<'a> {
    pub name: &'a str,
    /// As it was read.
    pub definition: &'a str,
    pub due: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<i64>,
}

#[derive(Deserialize)]
#[serde(from = "String")]
enum Answer {
    New,
    Repeat(String),
    Refused(Refusal),
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        if text == "new" {
            Self::New
        } else if let Some(job_id) = text.strip_prefix("repeat ") {
            Self::Repeat(job_id.to_owned())
        } else {
            Self::Refused(Refusal::from_code(&text))
        }
    }
}

script!(Submit<'_> => Vec<Answer>, JOB, Writes, JOBS, "submit.lua");

impl batcher::Request for Vec<Submission> {
    type Answer = Result<String, Refusal>;

    fn items(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> usize {
        self.iter().map(Submission::bytes).sum()
    }
}

impl Jobs {
    /// Queues a job and returns its id. `session` is its submitter, unless a backend is.
    ///
    /// A repeat returns the first job's id, and if that has ended, the session gets its result
    /// again.
    pub async fn submit(
        &self,
        spec: &JobSpec<'_>,
        session: Option<&Target>,
    ) -> Result<String, Refusal> {
        let submitter = Submitter::implied_by(session.map_or("", Target::id));
        self.submit_as(spec, &submitter).await
    }

    /// Like [`submit`](Self::submit), for any submitter.
    pub async fn submit_as(
        &self,
        spec: &JobSpec<'_>,
        submitter: &Submitter,
    ) -> Result<String, Refusal> {
        let job = Submission::new(spec, submitter, self.settings());
        self.store_one(job).await
    }

    /// Queues the jobs, those of one capability in order, and says what became of each.
    pub async fn submit_all(
        &self,
        specs: &[JobSpec<'_>],
        submitter: &Submitter,
    ) -> Vec<Result<String, Refusal>> {
        let prepare = |spec| Submission::new(spec, submitter, self.settings());
        self.store(specs.iter().map(prepare).collect()).await
    }

    /// Brings back the failed job `spec.job_id`, once for each `letter`.
    pub(crate) async fn replay(
        &self,
        spec: &JobSpec<'_>,
        submitter: &Submitter,
        letter: String,
    ) -> Result<String, Refusal> {
        let mut job = Submission::new(spec, submitter, self.settings());
        job.terms.replay_of = Some(letter);
        self.store_one(job).await
    }

    async fn store_one(&self, job: Submission) -> Result<String, Refusal> {
        let answer = self.store(vec![job]).await.pop();
        answer.ok_or_else(Error::unexpected)?
    }

    async fn store(&self, jobs: Vec<Submission>) -> Answers {
        let homes = match self.place(&jobs).await {
            Ok(homes) => homes,
            Err(error) => return vec![Err(error.into()); jobs.len()],
        };
        if let [home, others @ ..] = homes.as_slice()
            && others.iter().all(|other| other == home)
        {
            return self.shard(*home).submit(jobs).await;
        }
        let mut by_home = BTreeMap::<ShardId, Vec<Submission>>::new();
        for (home, job) in homes.iter().zip(jobs) {
            by_home.entry(*home).or_default().push(job);
        }
        // All are under way before the first is waited for.
        let pending: Vec<_> = by_home
            .into_iter()
            .map(|(home, jobs)| (home, self.shard(home).submit(jobs)))
            .collect();
        let mut answers = BTreeMap::new();
        for (home, answered) in pending {
            answers.insert(home, answered.await.into_iter());
        }
        let mut next_of = |home| answers.get_mut(home).and_then(Iterator::next);
        let lost = || Err(Error::unexpected().into());
        homes
            .iter()
            .map(|home| next_of(home).unwrap_or_else(lost))
            .collect()
    }
}

impl Shard {
    /// Puts the jobs in line at once, and gives a way to wait for their answers.
    fn submit(&self, mut jobs: Vec<Submission>) -> impl Future<Output = Answers> + use<> {
        let mut replies = Vec::new();
        while !jobs.is_empty() {
            let later = jobs.split_off(jobs.len().min(MOST_ITEMS));
            let shard = self.clone();
            let send = move |requests| shard.clone().submit_together(requests);
            let batcher = &self.jobs.shared.submitting;
            replies.push((jobs.len(), batcher.submit(&self.id, jobs, send)));
            jobs = later;
        }
        async move {
            let mut answers = Vec::new();
            for (count, reply) in replies {
                let refuse_all = |error: Error| vec![Err(error.into()); count];
                answers.extend(reply.await.unwrap_or_else(refuse_all));
            }
            answers
        }
    }

    async fn submit_together(self, requests: Vec<Vec<Submission>>) -> Result<Answers, Error> {
        let mut jobs: Vec<_> = requests.into_iter().flatten().collect();
        Submission::form_lots(&mut jobs);
        self.run_submit(&jobs, None).await
    }

    /// Queues the jobs in one script. A `firing` that another has made gives no answer.
    pub(super) async fn run_submit(
        &self,
        jobs: &[Submission],
        firing: Option<Firing<'_>>,
    ) -> Result<Answers, Error> {
        let runs = jobs.chunk_by(|a, b| b.continues(a)).map(|run| Run {
            terms: &run[0].terms,
            count: run.len(),
        });
        let request = Submit {
            runs: runs.collect(),
            firing,
        };
        let tail: Vec<_> = jobs.iter().flat_map(Submission::texts).collect();
        let intake = self.runner().on(&self.streams().intake).new_work(true);
        let answers = intake.run_with_tail(&request, &tail).await?;

        if jobs.iter().any(|job| job.terms.is_delayed()) {
            self.state().wake_promotion.notify_one();
        }
        let explain = |(job, answer): (&Submission, Answer)| match answer {
            Answer::New => Ok(job.job_id.clone()),
            Answer::Repeat(job_id) => {
                // Its result may have been sent again.
                self.wake_relay();
                Ok(job_id)
            }
            Answer::Refused(refusal) => Err(refusal),
        };
        Ok(jobs.iter().zip(answers).map(explain).collect())
    }
}
