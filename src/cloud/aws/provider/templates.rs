//! The launch templates that Tenon makes for its fleets, and deletes again.

use std::collections::HashMap;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;

use super::{HOUR, UNUSED_FOR, is_old};
use crate::cloud::Error;
use crate::cloud::aws::template::{PREFIX, Template};
use crate::cloud::aws::{Sdk, keys as aws};
use crate::cloud::cache::Cache;
use crate::model::Name;

pub(super) struct Templates {
    cluster: Name,
    sdk: Sdk,
    /// The names of those that are known to exist.
    known: Cache<String, ()>,
    last_uses: Mutex<HashMap<String, Instant>>,
}

impl Templates {
    pub fn new(cluster: Name, sdk: Sdk) -> Self {
        Self { cluster, sdk, known: Cache::new(HOUR), last_uses: Mutex::default() }
    }

    pub async fn ensure(&self, name: &String, template: &Template) -> Result<(), Error> {
        self.last_uses.lock().insert(name.clone(), Instant::now());
        self.known.get(name, async { Ok(self.sdk.create_template(name, template).await?) }.boxed()).await.map(drop)
    }

    /// The next launch that needs this template makes it again.
    pub fn note_gone(&self, name: &String) {
        self.known.forget(name);
    }

    /// An instance does not need the template that it was launched from.
    pub async fn delete_unused(&self) -> Result<(), Error> {
        let ours = vec![(format!("tag:{}", aws::cluster_tag(&self.cluster)), vec![aws::OWNED.into()])];
        self.last_uses.lock().retain(|_, at| at.elapsed() < UNUSED_FOR.unsigned_abs());
        for (name, created_at) in self.sdk.templates(&ours).await? {
            let is_used = self.last_uses.lock().contains_key(&name);
            if name.starts_with(PREFIX) && !is_used && is_old(created_at) {
                self.sdk.delete_template(&name).await?;
                self.note_gone(&name);
            }
        }
        Ok(())
    }
}
