//! Capacity reservations and capacity blocks, as offerings.

use jiff::{SignedDuration, Timestamp};

use super::fleet::Market;
use super::instances::Described;
use crate::api::ec2::Reservation;
use crate::model::{Labels, Offering, Price, keys};

const CAPACITY_BLOCK: &str = "capacity-block";
const EXPIRING: &str = "expiring";
/// EC2 begins to terminate a block's instances 30 minutes before its end, and a drain needs some time before that.
const BLOCK_EXPIRES_EARLY: SignedDuration = SignedDuration::from_mins(40);

/// A reservation as EC2 describes it. The `count` of `reservation` is of the instances that nobody has.
#[derive(Clone, Debug)]
pub struct Listed {
    pub reservation: Reservation,
    pub total: u32,
}

impl Listed {
    /// `own` are the cluster's instances, read at the same time. The count then holds however many come and go.
    pub fn for_cluster(self, own: &[Described], now: Timestamp) -> Reservation {
        let Self { mut reservation, total } = self;
        let used = own.iter().filter(|it| it.offering.reservation.as_deref() == Some(&reservation.id)).count();
        reservation.count = total.min(reservation.count.saturating_add(used as u32));
        let ends_soon = reservation.end_time.is_some_and(|end| end.duration_since(now) <= BLOCK_EXPIRES_EARLY);
        if reservation.reservation_type == CAPACITY_BLOCK && ends_soon {
            reservation.state = EXPIRING.into();
        }
        reservation
    }
}

pub fn is_expiring(reservation: &Reservation) -> bool {
    reservation.state == EXPIRING
}

pub fn market(reservation: &Reservation) -> Market {
    match reservation.reservation_type.as_str() {
        CAPACITY_BLOCK => Market::CapacityBlock,
        _ if reservation.interruptible => Market::InterruptibleReservation,
        _ => Market::OnDemand,
    }
}

/// It costs nothing, since it is paid for whether it is used or not. `labels` are those of its zone.
pub fn offering(reservation: &Reservation, mut labels: Labels) -> Offering {
    let values = [&reservation.id, &reservation.reservation_type, &reservation.interruptible.to_string()];
    labels.extend(keys::CAPACITY_RESERVATION.into_iter().zip(values).map(|(key, value)| (key.into(), value.into())));
    Offering {
        zone: reservation.availability_zone.as_str().into(),
        capacity_type: keys::RESERVED.into(),
        price: Price(0),
        labels,
        taints: Vec::new(),
        available: !is_expiring(reservation),
        reservation: Some(reservation.id.as_str().into()),
        count: Some(reservation.count),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_can_have_its_own_instances_and_those_that_nobody_has() {
        let mut own = Described::default();
        own.offering.reservation = Some("cr-1".into());
        for (available, used, expected) in [(5, 0, 5), (1, 2, 3), (0, 0, 0), (5, 1, 5)] {
            let reservation = Reservation { id: "cr-1".into(), count: available, ..Reservation::default() };
            let instances = [vec![own.clone(); used], vec![Described::default()]].concat();
            assert_eq!(Listed { reservation, total: 5 }.for_cluster(&instances, Timestamp::UNIX_EPOCH).count, expected);
        }
    }

    #[test]
    fn only_a_block_expires_before_its_end() {
        for (kind, minutes_left, expected) in
            [(CAPACITY_BLOCK, 41, false), (CAPACITY_BLOCK, 40, true), ("default", 1, false)]
        {
            let end_time = Some(Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes_left));
            let reservation = Reservation { reservation_type: kind.into(), end_time, ..Reservation::default() };
            let seen = Listed { reservation, total: 1 }.for_cluster(&[], Timestamp::UNIX_EPOCH);
            assert_eq!((is_expiring(&seen), offering(&seen, Labels::new()).available), (expected, !expected));
        }
    }
}
