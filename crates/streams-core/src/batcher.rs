//! Requests that come while a script is under way share its next call.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use runtime::lock;
use tokio::sync::oneshot;

use crate::Error;

/// A call takes no further request once it has either.
pub(crate) const MOST_ITEMS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;

/// Items, each of which gets one answer.
pub(crate) trait Request: Send + 'static {
    type Answer: Send;

    fn items(&self) -> usize;

    fn bytes(&self) -> usize;
}

type Answers<R> = Result<Vec<<R as Request>::Answer>, Error>;

struct Waiting<R: Request> {
    request: R,
    reply_to: oneshot::Sender<Answers<R>>,
}

/// Each key has a line of its own, so that one slow Cluster node holds up no other.
pub(crate) struct Batcher<Key, R: Request> {
    /// A key is here while a task is sending for it. Callers wait for answers, which bounds a line.
    lines: Arc<Mutex<HashMap<Key, VecDeque<Waiting<R>>>>>,
}

impl<Key, R: Request> Default for Batcher<Key, R> {
    fn default() -> Self {
        let lines = Arc::default();
        Self { lines }
    }
}

impl<Key: Clone + Eq + Hash + Send + Sync + 'static, R: Request> Batcher<Key, R> {
    /// Puts the request in line at once. `send` answers each item of some requests, in order. It
    /// must be the same for every request with this key.
    pub fn submit<Call: Future<Output = Answers<R>> + Send + 'static>(
        &self,
        key: &Key,
        request: R,
        send: impl Fn(Vec<R>) -> Call + Send + 'static,
    ) -> BoxFuture<'static, Answers<R>> {
        let (reply_to, reply) = oneshot::channel();
        let waiting = Waiting { request, reply_to };
        let mut lines = lock(&self.lines);
        if let Some(line) = lines.get_mut(key) {
            line.push_back(waiting);
        } else {
            lines.insert(key.clone(), [waiting].into());
            let lines = self.lines.clone();
            tokio::spawn(Self { lines }.send_all(key.clone(), send));
        }
        reply
            .map(|answers| answers.map_err(|_| Error::unexpected())?)
            .boxed()
    }

    async fn send_all<Call: Future<Output = Answers<R>>>(
        self,
        key: Key,
        send: impl Fn(Vec<R>) -> Call,
    ) {
        loop {
            // Requests that have already arrived get to join in.
            tokio::task::yield_now().await;
            let mut requests = Vec::new();
            let mut callers = Vec::new();
            for Waiting { request, reply_to } in self.take_batch(&key) {
                callers.push((request.items(), reply_to));
                requests.push(request);
            }
            if callers.is_empty() {
                return;
            }
            match send(requests).await {
                Ok(answers) => {
                    let mut answers = answers.into_iter();
                    for (items, reply_to) in callers {
                        drop(reply_to.send(Ok(answers.by_ref().take(items).collect())));
                    }
                }
                Err(error) => {
                    // In an outage, those behind would each wait out a timeout of their own.
                    let behind = self.take_all(&key).into_iter().map(|it| it.reply_to);
                    let callers = callers.into_iter().map(|(_, reply_to)| reply_to);
                    for reply_to in callers.chain(behind) {
                        drop(reply_to.send(Err(error.clone())));
                    }
                }
            }
        }
    }

    /// The oldest requests. When there are none, the line is closed.
    fn take_batch(&self, key: &Key) -> Vec<Waiting<R>> {
        let mut lines = lock(&self.lines);
        let mut batch = Vec::new();
        let mut items = 0;
        let mut bytes = 0;
        while items < MOST_ITEMS
            && bytes < MOST_BYTES
            && let Some(waiting) = lines.get_mut(key).and_then(VecDeque::pop_front)
        {
            items += waiting.request.items();
            bytes += waiting.request.bytes();
            batch.push(waiting);
        }
        if batch.is_empty() {
            lines.remove(key);
        }
        batch
    }

    fn take_all(&self, key: &Key) -> VecDeque<Waiting<R>> {
        let mut lines = lock(&self.lines);
        lines.get_mut(key).map(std::mem::take).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::future::join_all;

    use super::*;

    impl Request for Vec<usize> {
        type Answer = String;

        fn items(&self) -> usize {
            self.len()
        }

        /// Each number stands for that many bytes.
        fn bytes(&self) -> usize {
            self.iter().sum()
        }
    }

    /// Answers each number with itself and the count of the requests that shared its call.
    async fn echo(requests: Vec<Vec<usize>>) -> Answers<Vec<usize>> {
        let answer = |number| format!("{number} of {}", requests.len());
        Ok(requests.iter().flatten().map(answer).collect())
    }

    #[tokio::test]
    async fn requests_share_a_call_up_to_its_bounds_and_each_gets_its_own_answers() {
        let batcher = Batcher::default();
        let requests = [
            vec![1, 2],
            vec![MOST_BYTES],
            vec![0; MOST_ITEMS],
            vec![3],
            vec![4],
            vec![5],
        ];
        let answers = join_all(requests.map(|request| batcher.submit(&(), request, echo))).await;
        let answers: Vec<_> = answers.into_iter().map(Result::unwrap).collect();
        assert_eq!(answers[0], ["1 of 2", "2 of 2"]);
        assert_eq!(answers[2], vec!["0 of 1"; MOST_ITEMS]);
        assert_eq!(answers[3..], [["3 of 3"], ["4 of 3"], ["5 of 3"]]);
    }

    #[tokio::test]
    async fn a_failed_call_also_fails_those_behind_it_and_the_line_then_works_again() {
        let batcher = Batcher::default();
        let fail_if_full = |requests: Vec<Vec<usize>>| match requests[0].len() {
            MOST_ITEMS => ready(Err(Error::unexpected())).boxed(),
            _ => echo(requests).boxed(),
        };
        let first = batcher.submit(&(), vec![0; MOST_ITEMS], fail_if_full);
        let behind = batcher.submit(&(), vec![1], fail_if_full);
        assert!(first.await.is_err());
        assert!(behind.await.is_err());
        let later = batcher.submit(&(), vec![2], fail_if_full);
        assert_eq!(later.await.unwrap(), ["2 of 1"]);
    }

    #[tokio::test]
    async fn a_call_that_hangs_holds_up_no_other_key() {
        let batcher = Batcher::default();
        let _hanging = batcher.submit(&"slow", vec![1], |_| pending());
        let other = batcher.submit(&"quick", vec![2], echo);
        assert_eq!(other.await.unwrap(), ["2 of 1"]);
    }
}
