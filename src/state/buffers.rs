//! CapacityBuffers, and the headroom that they ask for.

use std::collections::{BTreeMap, HashSet};

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::Cluster;
use super::watch::Mirror;
use crate::api::buffer::Standing;
use crate::api::{self, Error};
use crate::model::{Buffer, Name, PodSet, ShapeKey};

#[derive(Clone, Debug, Default)]
pub(super) struct Buffers {
    /// By UID.
    stored: BTreeMap<Name, StoredBuffer>,
    /// By UID: the pods that a buffer stands for, or why they are not known. Only the leader looks them up.
    wanted: BTreeMap<Name, Result<PodSet, String>>,
    /// Why the last plan found no room for some headroom.
    obstacles: BTreeMap<ShapeKey, String>,
}

#[derive(Clone, Debug)]
pub(super) struct StoredBuffer {
    namespace: Name,
    name: Name,
    buffer: Result<Buffer, Error>,
    status: Value,
}

impl Cluster {
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.stored.values().filter_map(|stored| stored.buffer.as_ref().ok())
    }

    pub fn set_headroom(&mut self, buffer: &Buffer, wanted: Result<PodSet, String>) {
        if self.buffers().any(|stored| stored == buffer) {
            self.buffers.wanted.insert(buffer.uid.clone(), wanted);
        }
    }

    pub fn set_headroom_obstacles(&mut self, obstacles: BTreeMap<ShapeKey, String>) {
        self.buffers.obstacles = obstacles;
    }

    /// Lets go of the headroom that is no longer there or no longer wanted, and returns what is lacking.
    pub fn lacking_headroom(&mut self) -> Vec<PodSet> {
        let wanted: Vec<_> = self.buffers.wanted.values().flatten().cloned().collect();
        let (lacking, trimmed) = self.board.trim_headroom(&wanted, &self.namespaces);
        for host in trimmed {
            self.touch(host);
        }
        lacking
    }

    /// Whether headroom is lacking that no plan has yet failed to place, or a pod may be about to take some.
    pub(super) fn is_placing_headroom(&mut self) -> bool {
        self.board.may_lose_headroom()
            || self.lacking_headroom().iter().any(|pods| !self.buffers.obstacles.contains_key(&pods.shape.key))
    }

    /// With the namespace and name, for each buffer whose status is out of date.
    pub fn buffer_status_patches(&self) -> Vec<(Name, Name, Value)> {
        let patch = |(uid, stored): (&Name, &StoredBuffer)| {
            let standing = match (&stored.buffer, self.buffers.wanted.get(uid)) {
                (Err(error), _) => Standing::Unusable(error.to_string()),
                (Ok(_), wanted) => match wanted? {
                    Err(why) => Standing::Unusable(why.clone()),
                    Ok(PodSet { shape, count }) => Standing::Kept {
                        wanted: *count,
                        ready: self.board.ready_headroom(shape),
                        obstacle: self.buffers.obstacles.get(&shape.key).cloned(),
                    },
                },
            };
            let patch = api::buffer::status_patch(&stored.status, stored.buffer.as_ref().ok(), standing)?;
            Some((stored.namespace.clone(), stored.name.clone(), patch))
        };
        self.buffers.stored.iter().filter_map(patch).collect()
    }
}

pub(super) struct BufferMirror;

impl Mirror for BufferMirror {
    type Object = DynamicObject;
    /// `None` for another controller's.
    type Summary = Option<StoredBuffer>;

    fn key(&self, object: &DynamicObject) -> Name {
        object.uid().unwrap_or_default().into()
    }

    fn read(&self, object: &DynamicObject) -> Result<Self::Summary, Error> {
        Ok(api::buffer::read(object).transpose().map(|buffer| StoredBuffer {
            namespace: object.namespace().unwrap_or_default().into(),
            name: object.name_any().into(),
            status: object.data["status"].clone(),
            buffer,
        }))
    }

    fn store(&self, cluster: &mut Cluster, uid: &Name, new: Option<Self::Summary>) {
        let Buffers { stored, wanted, .. } = &mut cluster.buffers;
        match new.flatten() {
            Some(new) => stored.insert(uid.clone(), new),
            None => stored.remove(uid),
        };
        if stored.get(uid).is_none_or(|stored| stored.buffer.is_err()) {
            wanted.remove(uid);
        }
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.buffers.stored.keys().cloned().collect()
    }
}
