//! Amounts of CPU, memory and devices, as integers.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::Serialize;

use super::{Name, keys};

/// CPU is in thousandths of a core and everything else in whole units, as kube-scheduler counts them.
/// A resource that is not named is zero. Arithmetic saturates, since the amounts come from users.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub pods: i64,
    pub ephemeral_storage: i64,
    /// Sorted by name and free of zeros, so that equal amounts compare equal.
    others: Vec<(Name, i64)>,
}

impl Resources {
    pub fn get(&self, name: &str) -> i64 {
        match name {
            keys::CPU => self.cpu,
            keys::MEMORY => self.memory,
            keys::PODS => self.pods,
            keys::EPHEMERAL_STORAGE => self.ephemeral_storage,
            _ => self.others.iter().find(|(other, _)| other == name).map_or(0, |(_, amount)| *amount),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            keys::CPU => self.cpu = amount,
            keys::MEMORY => self.memory = amount,
            keys::PODS => self.pods = amount,
            keys::EPHEMERAL_STORAGE => self.ephemeral_storage = amount,
            _ => match (self.others.binary_search_by(|(other, _)| other.as_str().cmp(name)), amount) {
                (Ok(at), 0) => drop(self.others.remove(at)),
                (Ok(at), _) => self.others[at].1 = amount,
                (Err(_), 0) => {}
                (Err(at), _) => {
                    // Most have one or none, and each node has several of these.
                    self.others.reserve_exact(1);
                    self.others.insert(at, (name.into(), amount));
                }
            },
        }
    }

    /// Every amount that is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [
            (keys::CPU, self.cpu),
            (keys::MEMORY, self.memory),
            (keys::PODS, self.pods),
            (keys::EPHEMERAL_STORAGE, self.ephemeral_storage),
        ]
        .into_iter()
        .filter(|(_, amount)| *amount != 0)
        .chain(self.others.iter().map(|(name, amount)| (name.as_str(), *amount)))
    }

    /// Roughly what public clouds charge by the hour for so many cores, so much memory and so many accelerators. It
    /// weighs resources against each other where no real price does.
    pub fn typical_price(&self) -> f64 {
        let (cores, gib) = (self.cpu as f64 / 1000.0, self.memory as f64 / f64::from(1 << 30));
        0.03 * cores + 0.004 * gib + self.accelerators()
    }

    /// How many GPUs and the like there are.
    pub fn accelerators(&self) -> f64 {
        let is_accelerator = |name: &str| name.split_once('/').is_some_and(|(_, it)| keys::ACCELERATORS.contains(&it));
        self.iter().filter(|(name, _)| is_accelerator(name)).fold(0.0, |sum, (_, count)| sum + count as f64)
    }

    /// Only what is requested counts: a node may be over its capacity in something that a pod does not use.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(name, amount)| amount <= room.get(name))
    }

    /// How many copies of these requests `room` holds.
    pub fn copies_in(&self, room: &Self) -> u32 {
        let copies = self.iter().map(|(name, amount)| room.get(name).max(0) / amount).min();
        copies.map_or(u32::MAX, |copies| u32::try_from(copies).unwrap_or(u32::MAX))
    }

    pub fn times(&self, count: u32) -> Self {
        let mut product = self.clone();
        product.combine(self, |amount, _| amount.saturating_mul(count.into()));
        product
    }

    /// The larger amount of each resource.
    pub fn upper(&self, other: &Self) -> Self {
        let mut upper = self.clone();
        upper.combine(other, i64::max);
        upper
    }

    /// The smaller amount of each resource.
    pub fn lower(&self, other: &Self) -> Self {
        self.iter().map(|(name, amount)| (name, amount.min(other.get(name)))).collect()
    }

    /// An amount as Kubernetes writes it: `250m`, `2`, `512Mi`.
    pub fn format(name: &str, amount: i64) -> String {
        if name == keys::CPU {
            return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
        }
        let in_bytes =
            matches!(name, keys::MEMORY | keys::EPHEMERAL_STORAGE | keys::STORAGE) || name.starts_with("hugepages-");
        [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)]
            .into_iter()
            .find(|(_, bits)| in_bytes && amount != 0 && amount.trailing_zeros() >= *bits)
            .map_or_else(|| amount.to_string(), |(suffix, bits)| format!("{}{suffix}", amount >> bits))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        self.ephemeral_storage = operation(self.ephemeral_storage, other.ephemeral_storage);
        for (name, amount) in &other.others {
            self.set(name, operation(self.get(name), *amount));
        }
    }

    /// How much of `whole` this is, as the mean of its shares of CPU and memory. Without either, pods are counted.
    pub fn share_of(&self, whole: &Self) -> f64 {
        let share = |part: i64, whole: i64| (whole > 0).then(|| part as f64 / whole as f64);
        match (share(self.cpu, whole.cpu), share(self.memory, whole.memory)) {
            (Some(cpu), Some(memory)) => cpu.midpoint(memory),
            (cpu, memory) => cpu.or(memory).or(share(self.pods, whole.pods)).unwrap_or(0.0),
        }
    }
}

impl<K: AsRef<str>> FromIterator<(K, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (K, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name.as_ref(), amount);
        }
        resources
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl Add<&Self> for Resources {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl Sub<&Self> for Resources {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        self -= other;
        self
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::default(), |sum, item| sum + &item)
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts: Vec<_> = self.iter().map(|(name, n)| format!("{name}={}", Self::format(name, n))).collect();
        f.write_str(&amounts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resources(amounts: &[(&str, i64)]) -> Resources {
        amounts.iter().copied().collect()
    }

    #[test]
    fn a_device_that_is_used_up_equals_one_that_was_never_there() {
        let gpu = resources(&[("nvidia.com/gpu", 1)]);
        assert_eq!(resources(&[("cpu", 5), ("nvidia.com/gpu", 1)]) - &gpu, resources(&[("cpu", 5)]));
    }

    #[test]
    fn only_requested_resources_must_fit() {
        let overcommitted = resources(&[("cpu", -100), ("memory", 10)]);
        assert_eq!(resources(&[("memory", 3)]).copies_in(&overcommitted), 3);
        assert!(resources(&[("memory", 3)]).fits_in(&overcommitted));
        assert_eq!(resources(&[("cpu", 1)]).copies_in(&overcommitted), 0);
        assert!(!resources(&[("nvidia.com/gpu", 1)]).fits_in(&overcommitted));
    }

    #[test]
    fn amounts_print_as_quantities() {
        let cases = [
            ("cpu", 2000, "2"),
            ("cpu", 250, "250m"),
            ("memory", 3 << 29, "1536Mi"),
            ("memory", 1000, "1000"),
            ("memory", 0, "0"),
            ("pods", 1024, "1024"),
        ];
        for (name, amount, text) in cases {
            assert_eq!(Resources::format(name, amount), text);
        }
    }
}
