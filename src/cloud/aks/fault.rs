//! Azure's errors, sorted by what to do about them.

use std::fmt;

use itertools::Itertools;
use serde::Deserialize;

use crate::cloud::Error;

/// The message ends up in events, which hold 1,024 bytes.
const MOST_CHARS: usize = 700;

const OFFERING_CODES: [&str; 6] = [
    "SkuNotAvailable",
    "AllocationFailed",
    "ZonalAllocationFailed",
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "AvailabilityZoneNotSupported",
];
const QUOTA_CODES: [&str; 2] = ["QuotaExceeded", "InsufficientVCPUQuota"];
/// A code, and the phrases of a size that is refused under a code that says nothing.
const SIZE_MARKS: [&str; 3] =
    ["VMSizeNotSupported", "is not allowed in your subscription", "is not supported for subscription"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Fault {
    /// Of the answer. Zero for the error of an operation.
    #[serde(skip)]
    status: u16,
    code: Option<String>,
    subcode: Option<String>,
    message: Option<String>,
    details: Option<Vec<Fault>>,
}

/// What cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    Offering,
    /// In any zone.
    Size,
    /// A quota is on the CPUs of a family, so it also rules out the larger sizes of that family.
    Quota,
}

impl Fault {
    /// ARM wraps the error in a field, and AKS does not always.
    pub fn read(status: u16, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Wrapped {
            error: Fault,
        }
        let read =
            serde_json::from_slice(body).map(|Wrapped { error }| error).or_else(|_| serde_json::from_slice(body));
        let as_text = || Self { message: Some(String::from_utf8_lossy(body).into()), ..Self::default() };
        Self { status, ..read.ok().filter(|fault| *fault != Self::default()).unwrap_or_else(as_text) }
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.nested().into_iter().filter_map(Self::own_shortage).max()
    }

    /// AKS passes Compute's errors on in `details`, in `subcode`, or as text within its own message.
    fn own_shortage(&self) -> Option<Shortage> {
        let text = [&self.code, &self.subcode, &self.message].into_iter().flatten().join(" ");
        let has_any = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let is_over_quota = text.contains("OperationNotAllowed") && text.to_lowercase().contains("quota");
        if is_over_quota || has_any(&QUOTA_CODES) {
            Some(Shortage::Quota)
        } else if has_any(&SIZE_MARKS) {
            Some(Shortage::Size)
        } else {
            has_any(&OFFERING_CODES).then_some(Shortage::Offering)
        }
    }

    /// A conflict is with another operation on the pool or the cluster, and those end.
    pub fn is_passing(&self) -> bool {
        let is_busy = self.message.as_ref().is_some_and(|message| message.contains("in progress"));
        is_busy || !(400..500).contains(&self.status) || matches!(self.status, 408 | 409 | 429)
    }

    /// Resource Manager's own limit, which spans all resources.
    pub fn throttles_subscription(&self) -> bool {
        self.code.as_deref() == Some("SubscriptionRequestsThrottled")
    }

    /// This and all below it, outermost first.
    fn nested(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.details.iter().flatten().flat_map(Self::nested)).collect()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.nested();
        // What is wrapped around a shortage only points to it.
        let telling = all.iter().rposition(|it| it.own_shortage().is_some()).map_or(&all[..], |at| &all[at..=at]);
        let parts = telling.iter().flat_map(|it| [&it.code, &it.subcode, &it.message]).flatten();
        let words = parts.map(|part| part.split_whitespace().join(" ")).filter(|part| !part.is_empty()).join(": ");
        match words.as_str() {
            "" if self.status == 0 => f.write_str("Azure gives no reason"),
            "" => write!(f, "HTTP status {}", self.status),
            words => write!(f, "{words:.MOST_CHARS$}"),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.status {
            429 => Self::Busy(fault.to_string()),
            _ if fault.is_passing() => Self::Unavailable(fault.to_string()),
            _ => Self::Refused(fault.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(status: u16, body: Value) -> Fault {
        Fault::read(status, body.to_string().as_bytes())
    }

    #[test]
    fn a_shortage_is_found_wherever_azure_puts_it() {
        let inner = |code: &str| json!({"code": "Outer", "message": "See details.", "details": [{"code": code}]});
        let cases = [
            (json!({"code": "ErrCode_InsufficientVCPUQuota", "details": null}), Some(Shortage::Quota)),
            (json!({"error": inner("QuotaExceeded")}), Some(Shortage::Quota)),
            (json!({"error": {"details": [inner("ZonalAllocationFailed")]}}), Some(Shortage::Offering)),
            (json!({"code": "CreateVMSSAgentPoolFailed", "subcode": "AllocationFailed"}), Some(Shortage::Offering)),
            (json!({"code": "X", "message": "Error: {\"code\": \"SkuNotAvailable\"}"}), Some(Shortage::Offering)),
            (
                json!({"code": "OperationNotAllowed", "message": "exceeding approved Cores Quota"}),
                Some(Shortage::Quota),
            ),
            (json!({"code": "OperationNotAllowed", "message": "there's an in progress operation"}), None),
            (json!({"code": "VMSizeNotSupported"}), Some(Shortage::Size)),
            (json!({"error": inner("SubnetIsFull")}), None),
        ];
        for (body, expected) in cases {
            assert_eq!(read(400, body.clone()).shortage(), expected, "{body}");
        }
    }

    #[test]
    fn an_error_is_in_azures_words_and_says_whether_to_try_again() {
        let (refused, passing) = (Error::Refused as fn(_) -> _, Error::Unavailable as fn(_) -> _);
        let wrapping =
            |code: &str| json!({"code": "A", "message": "a", "details": [{"code": code, "message": "b\n c"}]});
        let cases = [
            (403, json!({"error": wrapping("B")}), refused, "A: a: B: b c"),
            (400, wrapping("QuotaExceeded"), refused, "QuotaExceeded: b c"),
            (400, json!({"message": "an in progress upgrade"}), passing, "an in progress upgrade"),
            (409, json!({"code": "Conflict", "subcode": ""}), passing, "Conflict"),
            (502, json!(["other"]).to_string().into(), passing, r#""[\"other\"]""#),
        ];
        for (status, body, kind, words) in cases {
            assert_eq!(Error::from(read(status, body)), kind(words.to_owned()));
        }
        assert_eq!(Fault::read(500, b"").to_string(), "HTTP status 500");
        assert_eq!(Fault::read(500, "é".repeat(5000).as_bytes()).to_string().chars().count(), MOST_CHARS);
    }
}
