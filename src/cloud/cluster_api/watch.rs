//! The leader's watch on Tenon's Machines. Each claim asks about its Machine every second until that is provisioned, and
//! a management cluster serves many clusters.

use std::pin::pin;
use std::sync::{Arc, Weak};

use futures::StreamExt;
use kube::Api;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::machine::Machine;
use super::management;

#[derive(Default)]
pub struct WatchedMachines {
    /// Alive only while the watch runs and is current.
    store: Mutex<Weak<Store<Machine>>>,
    /// A Machine is no longer what its claim needs.
    pub trouble: Notify,
}

impl WatchedMachines {
    /// Never ends. A watch that fails is not reported, since calls then go to the management cluster and report it.
    pub async fn follow(&self, api: Api<Machine>, selector: &str, is_in_trouble: impl Fn(&Machine) -> bool) {
        let mut writer = Writer::new(management::kind("Machine"));
        let store = Arc::new(writer.as_reader());
        let events = watcher(api, watcher::Config::default().labels(selector)).default_backoff();
        let mut events = pin!(events.modify(|machine| machine.metadata.managed_fields = None));
        while let Some(event) = events.next().await {
            event.iter().for_each(|event| writer.apply_watcher_event(event));
            let is_current = matches!(event, Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)));
            *self.store.lock() = if is_current { Arc::downgrade(&store) } else { Weak::new() };
            if matches!(&event, Ok(Event::Apply(machine)) if is_in_trouble(machine)) {
                self.trouble.notify_one();
            }
        }
    }

    /// `None` if the watch cannot tell.
    pub fn all(&self) -> Option<Vec<Arc<Machine>>> {
        Some(self.store.lock().upgrade()?.state())
    }

    /// `None` does not prove that the Machine is gone.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Machine>> {
        self.store.lock().upgrade()?.get(&ObjectRef::new_with(name, management::kind("Machine")).within(namespace))
    }
}
