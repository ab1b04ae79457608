//! Fills one bin with as much value as it can: a knapsack problem in several dimensions, solved by rule of thumb.

use super::{Bin, Problem, Work};
use crate::rules::Amounts;

/// The items that may be used, and how many of each, counting those that the bin holds already.
pub type Stock = [(usize, u32)];

pub struct Filler<'p> {
    pub problem: &'p Problem,
    pub values: &'p [f64],
}

/// An item that may yet go in the bin.
struct StockItem<'p> {
    item: usize,
    left: u32,
    value: f64,
    size: &'p Amounts,
}

impl<'p> Filler<'p> {
    /// Adds what gives the most value for the room that is left, a few at a time, so that all dimensions run out
    /// together. `noise` is how far the values are randomly raised, so that repeated calls give different bins.
    pub fn fill(&self, bin: &mut Bin, stock: &Stock, noise: f64, work: &mut Work) {
        let Some(mut occupancy) = self.problem.occupancy(&bin.contents) else { return };
        let (room, mut load) = (&self.problem.bin_types[bin.bin_type].room, self.problem.load(&bin.contents));
        let mut stock_items = self.stock_items(bin, stock);
        stock_items.iter_mut().for_each(|stock_item| stock_item.value *= 1.0 + noise * work.rng.f64());
        // An item's size is a random blend of the sum of its shares of the room (at 0) and its largest share (at 1).
        let dominant_weight = work.rng.f64();
        let mut scarcity = vec![0.0; room.len()];
        work.spend(stock.len());
        loop {
            stock_items.retain(|stock_item| stock_item.left > 0 && stock_item.size.fits_beside(&load, room));
            work.spend(stock_items.len() + 8);
            for (scarcity, (room, load)) in scarcity.iter_mut().zip(room.iter().zip(load.iter())) {
                *scarcity = 1.0 / (room - load).max(1) as f64;
            }
            let mut best = None;
            let (mut best_value, mut best_taken) = (-1.0, 1.0);
            for (index, stock_item) in stock_items.iter().enumerate() {
                let shares = stock_item.size.iter().zip(&scarcity).map(|(size, scarcity)| *size as f64 * scarcity);
                let (sum, most) =
                    shares.fold((0.0, 0.0), |(sum, most), it| (sum + it, if it > most { it } else { most }));
                let taken = sum + dominant_weight * (most - sum);
                if stock_item.value * best_taken > best_value * taken || best.is_none() {
                    (best, best_value, best_taken) = (Some(index), stock_item.value, taken);
                }
            }
            let Some(stock_item) = best.map(|index| &mut stock_items[index]) else { return };
            let node_counts = &self.problem.items[stock_item.item].node_counts;
            let half = stock_item.size.copies_beside(&load, room, u32::MAX).div_ceil(2);
            let count = occupancy.room_for(node_counts, half.min(stock_item.left));
            stock_item.left = if count == 0 { 0 } else { stock_item.left - count };
            if count > 0 {
                load.add(stock_item.size, count.into());
                occupancy.add(node_counts, count);
                bin.add(stock_item.item, count);
            }
        }
    }

    /// Trades one or two copies of an item for some of another, while that gains.
    pub fn exchange(&self, bin: &mut Bin, stock: &Stock, work: &mut Work) {
        let room = &self.problem.bin_types[bin.bin_type].room;
        let mut stock_items = self.stock_items(bin, stock);
        loop {
            let mut load = self.problem.load(&bin.contents);
            let (mut best, mut best_gain) = (None, self.problem.bin_types[bin.bin_type].weight as f64 * 1e-6);
            for &(out, held) in &bin.contents {
                let size = &self.problem.items[out].size;
                for taken_out in 1..=held.min(2) {
                    load.add(size, -1);
                    let loss = self.values[out] * f64::from(taken_out);
                    for (index, stock_item) in stock_items.iter().enumerate() {
                        let count = stock_item.size.copies_beside(&load, room, stock_item.left);
                        let gain = stock_item.value * f64::from(count) - loss;
                        if gain > best_gain {
                            (best, best_gain) = (Some((out, taken_out, index, count)), gain);
                        }
                    }
                    work.spend(stock_items.len());
                }
                load.add(size, held.min(2).into());
            }
            let Some((out, taken_out, index, count)) = best else { return };
            let mut traded = bin.clone();
            traded.remove(out, taken_out);
            traded.add(stock_items[index].item, count);
            if self.problem.occupancy(&traded.contents).is_none() {
                stock_items.swap_remove(index);
                continue;
            }
            *bin = traded;
            stock_items[index].left -= count;
            stock_items
                .iter_mut()
                .filter(|stock_item| stock_item.item == out)
                .for_each(|stock_item| stock_item.left += taken_out);
        }
    }

    fn stock_items(&self, bin: &Bin, stock: &Stock) -> Vec<StockItem<'p>> {
        let mut stock_items = Vec::with_capacity(stock.len());
        for &(item, left) in stock {
            let it = &self.problem.items[item];
            if left > 0 && self.values[item] > 0.0 && it.bin_types.contains(bin.bin_type) {
                stock_items.push(StockItem {
                    item,
                    left: left - bin.count(item),
                    value: self.values[item],
                    size: &it.size,
                });
            }
        }
        stock_items
    }
}
