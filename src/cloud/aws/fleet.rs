//! What to ask EC2 Fleet for, and what to remember of its refusals.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::fault::{Cause, Fault};
use super::instances::{CONSISTENT_AFTER, REMEMBERED_FOR, Tags};
use crate::api::ec2::Subnet;
use crate::model::{Name, OfferingId, UnavailableOfferings, keys};

/// The most launch templates in one call.
pub const MOST_TEMPLATES: usize = 50;
const HIDDEN_FOR: Duration = Duration::from_secs(180);

/// One instant fleet of one instance.
#[derive(Debug)]
pub struct Request {
    pub client_token: String,
    pub market: Market,
    /// Best first.
    pub choices: Vec<Choice>,
    pub tags: Tags,
    pub context: Option<String>,
}

/// How an instance is bought. A plain capacity reservation is used by on-demand instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Market {
    OnDemand,
    Spot,
    CapacityBlock,
    InterruptibleReservation,
}

#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub offering: OfferingId,
    pub subnet: String,
    pub template: String,
    /// Empty with a launch template of the user's.
    pub image: String,
}

/// An instance and errors can come together.
#[derive(Debug, Default)]
pub struct Answer {
    pub instance: Option<(String, Place)>,
    pub errors: Vec<(Fault, Place)>,
}

/// The choice that an entry of the answer is about. What EC2 leaves out matches any.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub instance_type: Option<String>,
    pub subnet: Option<String>,
}

impl Request {
    pub fn choices_at<'a>(&'a self, place: &'a Place) -> impl Iterator<Item = &'a Choice> {
        self.choices.iter().filter(|choice| {
            place.instance_type.as_ref().is_none_or(|name| choice.offering.instance_type == *name)
                && place.subnet.as_ref().is_none_or(|id| choice.subnet == *id)
        })
    }
}

/// A fleet has one capacity type, and a spot fleet does not keep to our order. So a spot offering that ranks below an
/// on-demand one waits for a later call. So does one that ranks below all spot offerings of the first one's zone,
/// which is how a plan says that the zone matters. Each capacity reservation gets a call of its own, before all others.
pub fn rounds(candidates: &[OfferingId]) -> Vec<Vec<&OfferingId>> {
    let (reserved, candidates): (Vec<_>, Vec<_>) = candidates.iter().partition(|it| it.reservation.is_some());
    let is_spot = |it: &&OfferingId| it.capacity_type == keys::SPOT;
    let leading = candidates.iter().copied().take_while(is_spot).collect_vec();
    let (spot, on_demand) = candidates[leading.len()..].iter().copied().partition(is_spot);
    let in_first_zone = leading.iter().take_while(|it| it.zone == leading[0].zone).count();
    let is_zone_first = leading[in_first_zone..].iter().all(|it| it.zone != leading[0].zone);
    let (first, elsewhere) = leading.split_at(if is_zone_first { in_first_zone } else { leading.len() });
    let others = [first.to_vec(), elsewhere.to_vec(), on_demand, spot].into_iter().filter(|round| !round.is_empty());
    reserved.into_iter().map(|offering| vec![offering]).chain(others).collect()
}

/// Draws in proportion to free addresses, which spreads a burst of launches. One token keeps drawing the same.
pub fn draw_subnet<'a>(subnets: impl Iterator<Item = (&'a Subnet, i32)>, token: &str) -> Option<&'a Subnet> {
    let lot = |(subnet, free): (&'a Subnet, i32)| {
        let chance = xxh3_64(format!("{token}/{}", subnet.id).as_bytes()) as f64 / u64::MAX as f64;
        (subnet, -chance.ln() / f64::from(free))
    };
    subnets.filter(|(_, free)| *free > 0).map(lot).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(subnet, _)| subnet)
}

/// The client tokens of each claim: its UID and a serial number. EC2 answers a token that it knows with its first answer,
/// or refuses it if the request differs. A number is passed only once it is certain to have launched nothing, so a
/// process that starts again from zero meets the launch that was made, if there was one.
#[derive(Debug, Default)]
pub struct Tokens(HashMap<Name, Series>);

#[derive(Debug)]
struct Series {
    serial: u32,
    last_used: Instant,
    /// Since when nothing has been sent that could have launched an instance.
    blocked_since: Option<Instant>,
}

impl Tokens {
    pub fn current(&mut self, uid: &str, now: Instant) -> String {
        self.0.retain(|_, series| now < series.last_used + REMEMBERED_FOR);
        let series = self.0.entry(uid.into()).or_insert(Series { serial: 0, last_used: now, blocked_since: None });
        series.last_used = now;
        format!("{uid}-{}", series.serial)
    }

    /// Whether to send the same request with the next token. The caller has just looked for the instance by its tag.
    pub fn note(&mut self, uid: &str, outcome: &Result<Answer, Fault>, now: Instant) -> bool {
        let Some(series) = self.0.get_mut(uid) else { return false };
        let cause = outcome.as_ref().err().map(Fault::cause);
        let launched_nothing = match cause {
            None => outcome.as_ref().is_ok_and(|answer| answer.instance.is_none()),
            Some(Cause::TokenUsed) => now >= *series.blocked_since.get_or_insert(now) + CONSISTENT_AFTER,
            Some(Cause::Shortage | Cause::SubnetFull | Cause::NoSpot) => true,
            // Even a refusal may follow an attempt by the SDK whose answer was lost.
            Some(Cause::TemplateGone | Cause::Throttled | Cause::Passing | Cause::Refusal) => false,
        };
        if launched_nothing {
            series.serial += 1;
        } else if cause != Some(Cause::TokenUsed) {
            series.blocked_since = None;
        }
        launched_nothing && cause == Some(Cause::TokenUsed)
    }
}

/// What EC2 has lately run out of.
#[derive(Clone, Debug, Default)]
pub struct Shortages(UnavailableOfferings<Short, Instant>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Short {
    Offering(OfferingId),
    Subnet(String),
    Spot,
}

impl Shortages {
    pub fn note(&mut self, cause: Cause, choice: &Choice, now: Instant) {
        let short = match cause {
            Cause::Shortage => Short::Offering(choice.offering.clone()),
            Cause::SubnetFull => Short::Subnet(choice.subnet.clone()),
            Cause::NoSpot => Short::Spot,
            Cause::TemplateGone | Cause::TokenUsed | Cause::Throttled | Cause::Passing | Cause::Refusal => return,
        };
        self.0.drop_expired(now);
        self.0.mark(short, format!("{cause:?}"), now + HIDDEN_FOR);
    }

    pub fn hides_offering(&self, offering: &OfferingId, now: Instant) -> bool {
        self.hides(&Short::Offering(offering.clone()), now)
            || (offering.capacity_type == keys::SPOT && self.hides(&Short::Spot, now))
    }

    pub fn hides_subnet(&self, id: &str, now: Instant) -> bool {
        self.hides(&Short::Subnet(id.to_owned()), now)
    }

    fn hides(&self, short: &Short, now: Instant) -> bool {
        self.0.cause(short, now).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offering(name: &str, capacity_type: &str) -> OfferingId {
        OfferingId::new(name, "z", capacity_type)
    }

    #[test]
    fn rounds_keep_the_plans_order() {
        // Capitals are on demand.
        for (candidates, expected) in [("abCdE", "ab CE d"), ("AbC", "AC b"), ("ab", "ab"), ("", "")] {
            let capacity_type = |c: char| if c.is_uppercase() { keys::ON_DEMAND } else { keys::SPOT };
            let candidates = candidates.chars().map(|c| offering(&c.to_string(), capacity_type(c))).collect_vec();
            let names = |round: &Vec<&OfferingId>| round.iter().map(|it| &it.instance_type).join("");
            assert_eq!(rounds(&candidates).iter().map(names).join(" "), expected);
        }
    }

    #[test]
    fn a_token_is_passed_only_when_it_launched_nothing() {
        let failure = |code: &str| Err(Fault { code: code.into(), ..Fault::default() });
        let used = || failure("IdempotentParameterMismatch");
        let success = || Ok(Answer { instance: Some(Default::default()), errors: vec![] });
        // The minute, the outcome, the next token, and whether that is sent at once.
        let steps = [
            (0, Ok(Answer::default()), "u-1", false),
            (0, failure("VcpuLimitExceeded"), "u-2", false),
            (0, failure("RequestLimitExceeded"), "u-2", false),
            (1, used(), "u-2", false),
            (5, used(), "u-2", false),
            (6, used(), "u-3", true),
            (6, used(), "u-4", true),
            (6, success(), "u-4", false),
            (7, used(), "u-4", false),
        ];
        let (mut tokens, start) = (Tokens::default(), Instant::now());
        assert_eq!(tokens.current("u", start), "u-0");
        for (minute, outcome, next, at_once) in steps {
            let now = start + Duration::from_secs(60 * minute);
            assert_eq!((tokens.note("u", &outcome, now), &*tokens.current("u", now)), (at_once, next), "{outcome:?}");
        }
    }

    #[test]
    fn subnets_are_drawn_by_their_room() {
        let subnets = ["large", "small", "full"].map(|id| Subnet { id: id.into(), ..Subnet::default() });
        let draw = |token: u32| &*draw_subnet(subnets.iter().zip([900, 100, 0]), &token.to_string()).unwrap().id;
        let counts = (0..1000).map(draw).counts();
        assert!((60..140).contains(&counts["small"]) && !counts.contains_key("full"), "{counts:?}");
    }

    #[test]
    fn a_shortage_hides_its_own_scope_for_a_while() {
        let choice = Choice { offering: offering("a", keys::SPOT), subnet: "s".into(), ..Choice::default() };
        let now = Instant::now();
        let cases = [
            (Cause::Shortage, [true, false, false, false]),
            (Cause::NoSpot, [true, true, false, false]),
            (Cause::SubnetFull, [false, false, false, true]),
            (Cause::Passing, [false; 4]),
        ];
        for (cause, expected) in cases {
            let mut shortages = Shortages::default();
            shortages.note(cause, &choice, now);
            let hidden = |at| {
                let hides = |name, capacity_type| shortages.hides_offering(&offering(name, capacity_type), at);
                [
                    hides("a", keys::SPOT),
                    hides("b", keys::SPOT),
                    hides("a", keys::ON_DEMAND),
                    shortages.hides_subnet("s", at),
                ]
            };
            assert_eq!((hidden(now), hidden(now + HIDDEN_FOR)), (expected, [false; 4]), "{cause:?}");
        }
    }
}
