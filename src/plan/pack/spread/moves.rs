//! Small changes to a packing that leave fewer replicas together: a bin goes to another zone, two bins exchange
//! items, or items leave for a bin that is enlarged or added for them.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::layout::{Layout, NO_ZONE};
use crate::model::Price;
use crate::plan::ledger::Ledger;
use crate::plan::pack::{Bin, Work};

/// Gains are sums of fractions, so one below this is round-off.
const LEAST_GAIN: f64 = 1e-9;
/// One exchange makes room for another, but seldom after this many passes over the bins.
const MOST_PASSES: usize = 3;
/// How many bins are asked to take items in exchange, and how many to grow for them.
const MOST_PARTNERS: usize = 32;
const MOST_TO_ENLARGE: usize = 6;

/// Bins to put in the place of others, each with its index. An index past the end adds a bin.
struct Change {
    bins: Vec<(usize, Bin)>,
    gain: f64,
    /// It is negative if the new bins are cheaper.
    premium: i64,
}

/// Makes the changes that cost nothing, and then those that gain most for their premium, up to a total cost of `most`.
pub fn mend(layout: &mut Layout, most: Price, work: &mut Work) {
    work.with_share(0.7, |work| exchange_all(layout, work));
    rezone_all(layout, Price(most.0.saturating_sub(layout.cost().0)));
    for _ in 0..MOST_PASSES {
        let mut left = most.amount() - layout.cost().amount();
        let crowded = layout.bins.iter().enumerate().flat_map(|(index, bin)| {
            bin.contents.iter().filter(|(item, _)| layout.too_many(bin, *item) > 0).map(move |(item, _)| (index, *item))
        });
        let rated = work.with_share(0.5, |work| {
            let rate = |(index, item)| Some((best_purchase(layout, index, item, left, work)?.rate(), index, item));
            crowded.filter_map(rate).collect_vec()
        });
        if rated.is_empty() {
            return;
        }
        for (_, index, item) in rated.into_iter().sorted_by(|a, b| a.0.total_cmp(&b.0)) {
            // An earlier purchase may have left room.
            exchange(layout, index, item, work);
            if let Some(change) = best_purchase(layout, index, item, left, work) {
                left -= change.premium;
                change.apply(layout);
            }
        }
    }
}

/// What a bin's replicas gain in another zone, most important first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct ZoneGain {
    /// By how much the excess falls.
    excess: f64,
    /// How many more zones the workloads are in.
    zones: i32,
    /// How much more alike the counts in their zones become.
    evenness: f64,
}

impl ZoneGain {
    /// `held` has each group in the bin, with its count.
    fn of(layout: &Layout, held: &[(usize, u32)], from: usize, to: usize) -> Self {
        let mut gain = Self::default();
        for (group, count) in held.iter().map(|(group, count)| (&layout.groups[*group], *count)) {
            let (here, there) = (group.in_zone[from] - count, group.in_zone[to]);
            gain.excess += group.gain_between_zones(from, to, count);
            gain.zones += i32::from(there == 0) - i32::from(here == 0);
            gain.evenness +=
                f64::from(count) * (f64::from(here) - f64::from(there)) / f64::from(group.replicas).powi(2);
        }
        let exact = |sum: f64| if sum.abs() < LEAST_GAIN { 0.0 } else { sum };
        Self { excess: exact(gain.excess), evenness: exact(gain.evenness), ..gain }
    }

    fn is_positive(self) -> bool {
        self > Self::default()
    }

    /// Evening out zones that are within the limit and all in use is not.
    fn is_worth_money(self) -> bool {
        Self { evenness: 0.0, ..self }.is_positive()
    }
}

/// Moves each new bin to the zone that its replicas lack most, as far as `budget` pays for that.
pub fn rezone_all(layout: &mut Layout, budget: Price) {
    let mut left = budget.amount();
    for index in 0..layout.bins.len() {
        let (bin, held) = (&layout.bins[index], layout.groups_in(&layout.bins[index]).collect_vec());
        let (from, zones) =
            (layout.zone(bin), held.first().map_or(0, |(group, _)| layout.groups[*group].in_zone.len()));
        let gain_in =
            |to: usize| Some(ZoneGain::of(layout, &held, from, to)).filter(|it| to != from && it.is_positive());
        if (NO_ZONE + 1..zones).all(|to| gain_in(to).is_none()) {
            continue;
        }
        let cheapest = cheapest_by_zone(layout, &bin.contents, &refunded(layout, &[index]));
        let options = cheapest.into_iter().filter_map(|(to, bin_type)| {
            let (gain, premium) = (gain_in(to)?, cost(layout, bin_type) - cost(layout, bin.bin_type));
            (premium <= if gain.is_worth_money() { left } else { 0 }).then_some((gain, premium, bin_type))
        });
        let key = |(gain, premium, _): &(ZoneGain, i64, usize)| (gain.excess, gain.zones, -premium, gain.evenness);
        if let Some((_, premium, bin_type)) = options.reduce(|best, it| if key(&it) > key(&best) { it } else { best }) {
            left -= premium;
            layout.set(index, Bin { bin_type, contents: bin.contents.clone() });
        }
    }
}

/// Makes the exchanges that lower the excess. They change no bin's type.
pub fn exchange_all(layout: &mut Layout, work: &mut Work) {
    for _ in 0..MOST_PASSES {
        let mut has_changed = false;
        for index in 0..layout.bins.len() {
            for (item, _) in layout.bins[index].contents.clone() {
                has_changed |= exchange(layout, index, item, work);
            }
        }
        if !has_changed {
            return;
        }
    }
}

/// Gives the bin's surplus copies of the item to other bins. Returns whether any took some.
fn exchange(layout: &mut Layout, index: usize, item: usize, work: &mut Work) -> bool {
    let mut surplus = layout.too_many(&layout.bins[index], item);
    if surplus == 0 || work.is_spent() {
        return false;
    }
    let (first, mut refusals, mut has_changed) = (work.rng.usize(..layout.bins.len()), 0, false);
    for other in (first..layout.bins.len()).chain(0..first).filter(|other| *other != index) {
        if surplus == 0 || refusals == MOST_PARTNERS || work.is_spent() {
            break;
        }
        work.spend(1);
        if !layout.problem.items[item].bin_types.contains(layout.bins[other].bin_type) {
            continue;
        }
        let mut counts = std::iter::successors(Some(surplus), |count| (*count > 1).then(|| count.div_ceil(2)));
        match counts.find_map(|count| trade(layout, (index, other), (item, count), work)) {
            Some(change) => {
                change.apply(layout);
                (surplus, has_changed) = (layout.too_many(&layout.bins[index], item), true);
            }
            None => refusals += usize::from(!layout.bins[other].contents.is_empty()),
        }
    }
    has_changed
}

/// Gives `count` copies of an item to the other bin, which gives back as few of one of its own items as makes room.
fn trade(
    layout: &Layout,
    (index, other): (usize, usize),
    (item, count): (usize, u32),
    work: &mut Work,
) -> Option<Change> {
    let (problem, from, to) = (layout.problem, &layout.bins[index], &layout.bins[other]);
    let gain = layout.gain(item, count, from, to);
    work.spend(from.contents.len() + to.contents.len());
    if gain < LEAST_GAIN {
        return None;
    }
    let (mut here, mut there) = (problem.load(&from.contents), problem.load(&to.contents));
    here.add(&problem.items[item].size, -i64::from(count));
    there.add(&problem.items[item].size, count.into());
    let [own_room, their_room] = [from, to].map(|bin| &problem.bin_types[bin.bin_type].room);
    let in_return = to.contents.iter().filter_map(|&(back, held)| {
        let it = &problem.items[back];
        let lacks =
            itertools::izip!(there.iter(), their_room.iter(), it.size.iter()).filter(|(load, room, _)| load > room);
        let needed =
            lacks.map(|(load, room, size)| (load - room).unsigned_abs().div_ceil((*size).max(1).unsigned_abs()));
        let needed = u32::try_from(needed.max().unwrap_or(1)).ok().filter(|needed| *needed <= held)?;
        let is_possible = it.group != problem.items[item].group
            && it.bin_types.contains(from.bin_type)
            && it.size.copies_beside(&here, own_room, needed) == needed;
        is_possible.then(|| (back, needed, gain + layout.gain(back, needed, to, from)))
    });
    work.spend(3 * to.contents.len());
    let for_nothing = there.fits_in(their_room).then_some((item, 0, gain));
    for_nothing.into_iter().chain(in_return).filter(|(.., gain)| *gain >= LEAST_GAIN).find_map(
        |(back, needed, gain)| {
            let (mut from, mut to) = (from.clone(), to.clone());
            shift(&mut to, &mut from, back, needed);
            shift(&mut from, &mut to, item, count);
            let is_valid = problem.load(&to.contents).fits_in(their_room) && layout.allows(&from) && layout.allows(&to);
            is_valid.then(|| Change { bins: vec![(index, from), (other, to)], gain, premium: 0 })
        },
    )
}

/// The best way to give the bin's surplus copies of the item to a new bin or to an enlarged one, for at most `most`.
fn best_purchase(layout: &Layout, index: usize, item: usize, most: i64, work: &mut Work) -> Option<Change> {
    let from = &layout.bins[index];
    let surplus = Some(layout.too_many(from, item)).filter(|surplus| *surplus > 0 && !work.is_spent())?;
    let others = (0..layout.bins.len()).filter(|other| *other != index);
    let mut partners = work.rng.choose_multiple(others, MOST_TO_ENLARGE);
    partners.push(layout.bins.len());
    let mut changes = Vec::new();
    for (other, count) in
        partners.into_iter().cartesian_product([surplus, surplus.max(from.count(item) / 2)].into_iter().dedup())
    {
        let old = layout.bins.get(other);
        let (mut rest, mut to) = (from.clone(), old.cloned().unwrap_or_else(|| Bin::empty(0)));
        shift(&mut rest, &mut to, item, count);
        if rest.contents.is_empty() || !layout.allows(&to) {
            continue;
        }
        work.spend(2 * layout.problem.bin_types.len());
        let mut ledger = refunded(layout, &[index, other]);
        let Some(smaller) = cheapest_by_zone(layout, &rest.contents, &ledger).remove(&layout.zone(from)) else {
            continue;
        };
        ledger.pay(&layout.problem.bin_types[smaller].charges);
        let paid = cost(layout, from.bin_type) + old.map_or(0, |old| cost(layout, old.bin_type));
        for (zone, bin_type) in cheapest_by_zone(layout, &to.contents, &ledger) {
            if old.is_none_or(|old| layout.zone(old) == zone) {
                changes.push(Change {
                    gain: layout.gain(item, count, from, old.unwrap_or(&Bin::empty(bin_type))),
                    premium: cost(layout, smaller) + cost(layout, bin_type) - paid,
                    bins: vec![
                        (index, Bin { bin_type: smaller, ..rest.clone() }),
                        (other, Bin { bin_type, ..to.clone() }),
                    ],
                });
            }
        }
    }
    let worthwhile = changes.into_iter().filter(|change| change.gain >= LEAST_GAIN && change.premium <= most);
    worthwhile.min_by(|a, b| a.rate().total_cmp(&b.rate()))
}

impl Change {
    /// The premium for each unit of gain. Among changes that cost nothing, it is lowest for the one that gains most.
    fn rate(&self) -> f64 {
        (self.premium.max(0) + 1) as f64 / self.gain
    }

    fn apply(self, layout: &mut Layout) {
        self.bins.into_iter().for_each(|(index, bin)| layout.set(index, bin));
    }
}

fn shift(from: &mut Bin, to: &mut Bin, item: usize, count: u32) {
    from.remove(item, count);
    to.add(item, count);
}

fn cost(layout: &Layout, bin_type: usize) -> i64 {
    layout.problem.bin_types[bin_type].cost.amount()
}

/// The ledger as it would be without the bins at these indexes.
fn refunded(layout: &Layout, indexes: &[usize]) -> Ledger {
    let mut ledger = layout.ledger.clone();
    let bins = indexes.iter().filter_map(|index| layout.bins.get(*index));
    bins.for_each(|bin| ledger.refund(&layout.problem.bin_types[bin.bin_type].charges));
    ledger
}

/// For each zone that has one, the cheapest bin type that holds the contents.
fn cheapest_by_zone(layout: &Layout, contents: &[(usize, u32)], ledger: &Ledger) -> BTreeMap<usize, usize> {
    let (problem, mut cheapest) = (layout.problem, BTreeMap::new());
    let load = problem.load(contents);
    for (index, bin_type) in problem.bin_types.iter().enumerate() {
        if load.fits_in(&bin_type.room)
            && !cheapest.contains_key(&bin_type.zone)
            && contents.iter().all(|(item, _)| problem.items[*item].bin_types.contains(index))
            && ledger.affords(&bin_type.charges)
        {
            cheapest.insert(bin_type.zone, index);
        }
    }
    cheapest
}
