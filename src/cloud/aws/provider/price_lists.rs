//! AWS's current prices, which are fetched again as often as they tend to change.

use std::collections::HashMap;

use futures::FutureExt;

use super::troubles::Troubles;
use super::{HOUR, MINUTE};
use crate::cloud::Error;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::fault::Fault;
use crate::cloud::aws::prices::{self, Prices};
use crate::cloud::cache::Cache;

pub(super) struct PriceLists {
    sdk: Sdk,
    /// By whether they are of dedicated instances.
    on_demand: Cache<bool, prices::OnDemand>,
    spot: Cache<(), prices::Spot>,
    troubles: Troubles,
}

impl PriceLists {
    pub fn new(sdk: Sdk) -> Self {
        Self {
            sdk,
            on_demand: Cache::new(12 * HOUR).retrying_after(30 * MINUTE),
            spot: Cache::new(HOUR).retrying_after(5 * MINUTE),
            troubles: Troubles::default(),
        }
    }

    pub async fn get(&self, is_dedicated: bool) -> Prices {
        let on_demand = async { self.checked("on-demand", self.sdk.on_demand_prices(is_dedicated).await) };
        let spot = async { self.checked("spot", self.sdk.spot_prices().await) };
        let (on_demand, spot) =
            tokio::join!(self.on_demand.get(&is_dedicated, on_demand.boxed()), self.spot.get(&(), spot.boxed()));
        Prices { on_demand: on_demand.ok(), spot: spot.ok(), is_dedicated }
    }

    /// Any failure counts as an outage, so that the last list stands.
    fn checked<K, V>(&self, kind: &str, list: Result<HashMap<K, V>, Fault>) -> Result<HashMap<K, V>, Error> {
        let list = match list {
            Ok(list) if list.is_empty() => Err(Error::Unavailable("the list is empty".into())),
            list => list.map_err(|fault| Error::Unavailable(fault.to_string())),
        };
        self.troubles
            .report(&format!("cannot get {kind} prices, so the last known or the shipped ones are used"), &list);
        list
    }
}
