//! Finds devices on one node for the claims of one pod, with the backtracking that the scheduler does.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::{Device, DeviceClaim, DeviceRequest, DeviceSet, Name};

/// Kubernetes' limit on the devices of one claim.
const MOST_DEVICES: u32 = 32;
/// Real claims take a few steps for each device. The limit keeps a contrived one from holding up a plan.
const MOST_STEPS: u32 = 2_000;

/// The devices of one node.
#[derive(Clone, Debug, Default)]
pub struct Allocator<'a> {
    pub(super) stocks: Vec<Stock<'a>>,
}

/// Devices that no request can tell apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stock<'a> {
    pub device: &'a Arc<Device>,
    pub free: u32,
    pub taken: u32,
}

/// The devices that one request uses up.
#[derive(Debug)]
pub struct Share {
    /// The indexes of the stocks from which the scheduler may take them.
    pub(super) matching: Vec<usize>,
    pub(super) count: u32,
}

/// Why a node's devices do not serve a pod. Of several nodes, the greatest is the one that tells most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    NoMatch { request: Name, class: Name },
    TooFew,
    TooManyWays,
    Selector { request: Name, error: Name },
}

impl<'a> Allocator<'a> {
    pub fn new(free: &'a [DeviceSet], taken: &'a [DeviceSet]) -> Self {
        let free = free.iter().map(|it| Stock { device: &it.device, free: it.count, taken: 0 });
        let taken = taken.iter().map(|it| Stock { device: &it.device, free: 0, taken: it.count });
        Self { stocks: free.chain(taken).filter(|it| it.device.unmodelled.is_none()).collect() }
    }

    /// Takes devices for all the claims, or for none.
    pub fn allocate(&mut self, claims: &[&DeviceClaim]) -> Result<Vec<Share>, Shortfall> {
        let requests = self.requests(claims)?;
        let mut search = Search { stocks: &self.stocks, requests: &requests, picks: Vec::new(), steps: 0 };
        if !search.serve(0) {
            return Err(if search.steps > MOST_STEPS { Shortfall::TooManyWays } else { Shortfall::TooFew });
        }
        let picks = search.picks.into_iter().filter(|pick| !pick.of.request.admin_access).collect_vec();
        for Pick { stock, count, .. } in &picks {
            let stock = &mut self.stocks[*stock];
            (stock.free, stock.taken) = (stock.free - count, stock.taken + count);
        }
        let share = |picks: &[Pick]| Share {
            matching: picks[0].of.matching.clone(),
            count: picks.iter().map(|pick| pick.count).sum(),
        };
        Ok(picks.chunk_by(|a, b| std::ptr::eq(a.of, b.of)).map(share).collect())
    }

    /// Takes devices for one pod with these claims after another, up to `most`. Returns how many pods got theirs.
    pub fn allocate_copies(&mut self, claims: &[&DeviceClaim], most: u32) -> u32 {
        (0..most).take_while(|_| self.allocate(claims).is_ok()).count() as u32
    }

    /// Each request's alternatives, with the devices that they accept.
    fn requests<'c>(&self, claims: &[&'c DeviceClaim]) -> Result<Vec<Vec<Alternative<'c>>>, Shortfall> {
        let mut requests = Vec::new();
        for (claim, stated) in claims.iter().enumerate().flat_map(|(index, it)| it.0.iter().map(move |it| (index, it)))
        {
            let alternative = |request| Ok(Alternative { claim, request, matching: self.matching(request)? });
            let mut alternatives: Vec<_> = stated.iter().map(alternative).collect::<Result<_, Shortfall>>()?;
            alternatives.retain(|it| !it.matching.is_empty());
            match stated.first() {
                _ if !alternatives.is_empty() => requests.push(alternatives),
                Some(first) if !first.is_for_extended_resource => {
                    return Err(Shortfall::NoMatch { request: first.name.clone(), class: first.class.clone() });
                }
                _ => {}
            }
        }
        Ok(requests)
    }

    fn matching(&self, request: &DeviceRequest) -> Result<Vec<usize>, Shortfall> {
        let verdicts = self.stocks.iter().map(|stock| request.selects(stock.device));
        verdicts
            .process_results(|verdicts| verdicts.positions(|is_selected| is_selected).collect())
            .map_err(|error| Shortfall::Selector { request: request.name.clone(), error })
    }
}

struct Alternative<'c> {
    /// The index of its claim.
    claim: usize,
    request: &'c DeviceRequest,
    matching: Vec<usize>,
}

/// So many devices of one stock for one request.
struct Pick<'r> {
    of: &'r Alternative<'r>,
    stock: usize,
    count: u32,
}

struct Search<'s, 'r> {
    stocks: &'s [Stock<'s>],
    requests: &'r [Vec<Alternative<'r>>],
    picks: Vec<Pick<'r>>,
    steps: u32,
}

impl<'r> Search<'_, 'r> {
    /// Whether this request and all later ones can be served beside the picks so far. If so, their picks are added.
    fn serve(&mut self, request: usize) -> bool {
        let Some(alternatives) = self.requests.get(request) else { return true };
        alternatives.iter().any(|it| {
            let all = || it.matching.iter().map(|stock| self.stocks[*stock]).map(|it| it.free + it.taken).sum();
            let wanted: u32 = it.request.count.unwrap_or_else(all);
            wanted <= MOST_DEVICES - self.picked(|pick| pick.of.claim == it.claim)
                && self.take(request, it, &it.matching, wanted)
        })
    }

    /// Takes `wanted` more devices from these stocks, and goes on to the next request.
    fn take(&mut self, request: usize, of: &'r Alternative<'r>, stocks: &[usize], wanted: u32) -> bool {
        if wanted == 0 {
            return self.serve(request + 1);
        }
        let available = stocks.iter().map(|stock| self.available(of, *stock).min(wanted)).collect_vec();
        for (at, &stock) in stocks.iter().enumerate() {
            let least = wanted.saturating_sub(available[at + 1..].iter().sum()).max(1);
            for count in (least..=available[at]).rev() {
                self.steps += 1;
                if self.steps > MOST_STEPS {
                    return false;
                }
                self.picks.push(Pick { of, stock, count });
                if self.take(request, of, &stocks[at + 1..], wanted - count) {
                    return true;
                }
                self.picks.pop();
            }
        }
        false
    }

    /// How many of the stock's devices the request can still have. No device serves two requests of one pod.
    fn available(&self, of: &Alternative, stock: usize) -> u32 {
        let Stock { device, free, taken } = self.stocks[stock];
        let agrees = |constraint @ (_, name): &(usize, Name)| {
            let is_covered =
                |pick: &&Pick| pick.of.claim == of.claim && pick.of.request.match_attributes.contains(constraint);
            let first = self.picks.iter().find(is_covered).map(|pick| self.stocks[pick.stock].device);
            device.attribute(name).is_some() && first.is_none_or(|it| it.attribute(name) == device.attribute(name))
        };
        let unpicked = free + taken - self.picked(|pick| pick.stock == stock);
        match of.request.admin_access {
            _ if !of.request.match_attributes.iter().all(agrees) => 0,
            true => unpicked,
            false => unpicked.min(free - self.picked(|pick| pick.stock == stock && !pick.of.request.admin_access)),
        }
    }

    fn picked(&self, counts: impl Fn(&Pick) -> bool) -> u32 {
        self.picks.iter().filter(|pick| counts(pick)).map(|pick| pick.count).sum()
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = "no instance type that the provider can launch here has";
        match self {
            Self::NoMatch { request, class } => {
                write!(f, "{subject} a device for its request {request} of DeviceClass {class}")
            }
            Self::TooFew => write!(f, "{subject} enough devices that meet its requests and their constraints"),
            Self::TooManyWays => write!(f, "its device requests take more than {MOST_STEPS} steps to allocate"),
            Self::Selector { request, error } => write!(f, "a selector of its device request {request} fails: {error}"),
        }
    }
}
