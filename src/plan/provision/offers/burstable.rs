//! A burstable node costs more the fuller it is, but the packer knows one cost for each offer. So such an offering is
//! offered several times, each time with more CPU to fill and the credits for it in its cost.

use std::iter;

use crate::model::{ExtraCosts, Resources};

/// How many offers share the CPU between the baseline and all of it.
const STEPS: i64 = 6;

/// The room of each offer, where `free` is all that DaemonSets leave and they request `daemons_cpu` millicores.
pub fn steps(free: Resources, daemons_cpu: i64, extra_costs: &ExtraCosts) -> impl Iterator<Item = Resources> + use<> {
    let paid_for =
        extra_costs.cpu_credits.map_or(free.cpu, |credits| (credits.baseline - daemons_cpu).clamp(0, free.cpu));
    let smaller = (0..STEPS).take_while(|_| paid_for < free.cpu).map(|step| {
        let mut room = free.clone();
        room.cpu = paid_for + (free.cpu - paid_for) * step / STEPS;
        room
    });
    smaller.collect::<Vec<_>>().into_iter().chain(iter::once(free))
}
