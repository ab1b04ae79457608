//! Answers that are kept for a while, and fetched once however many callers wait.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cloud::Error;

const RETRY: Duration = Duration::from_secs(3);

type Slot<V> = Option<(Result<Arc<V>, Error>, Instant)>;

pub struct Cache<K, V> {
    lifetime: Duration,
    retry: Duration,
    slots: parking_lot::Mutex<HashMap<K, Arc<Mutex<Slot<V>>>>>,
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, retry: RETRY.min(lifetime), slots: Default::default() }
    }

    pub fn retrying_after(self, retry: Duration) -> Self {
        Self { retry, ..self }
    }

    /// During an outage, the last answer stands. A refusal replaces it.
    pub async fn get(&self, key: &K, fetch: BoxFuture<'_, Result<V, Error>>) -> Result<Arc<V>, Error> {
        let slot = self.slot(key);
        let mut slot = slot.lock().await;
        if let Some((answer, _)) = slot.as_ref().filter(|(_, due)| Instant::now() < *due) {
            return answer.clone();
        }
        let fetched = fetch.await.map(Arc::new);
        let due = Instant::now() + if fetched.is_ok() { self.lifetime } else { self.retry };
        let answer = match (fetched, slot.take()) {
            (Err(error), Some((Ok(last), _))) if error.is_passing() => Ok(last),
            (fetched, _) => fetched,
        };
        *slot = Some((answer.clone(), due));
        answer
    }

    pub fn forget(&self, key: &K) {
        self.slots.lock().remove(key);
    }

    fn slot(&self, key: &K) -> Arc<Mutex<Slot<V>>> {
        let mut slots = self.slots.lock();
        if !slots.contains_key(key) {
            let is_abandoned = |slot: &Slot<V>| slot.as_ref().is_some_and(|(_, due)| due.elapsed() > self.lifetime);
            slots.retain(|_, slot| !slot.try_lock().is_ok_and(|slot| is_abandoned(&slot)));
        }
        slots.entry(key.clone()).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_answer_outlasts_an_outage_but_not_a_refusal() {
        let (outage, refusal) = (Error::Unavailable(String::new()), Error::Refused(String::new()));
        let steps = [
            (Err(outage.clone()), Err(outage.clone())),
            (Ok(1), Ok(1)),
            (Err(outage), Ok(1)),
            (Err(refusal.clone()), Err(refusal)),
        ];
        let cache = Cache::new(Duration::ZERO);
        for (fetched, expected) in steps {
            assert_eq!(cache.get(&(), async { fetched }.boxed()).await.map(|it| *it), expected);
        }
    }
}
