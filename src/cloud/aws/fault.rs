//! AWS's errors, sorted by what to do about them.

use crate::cloud::Error;

pub const CREATE_FLEET: &str = "ec2:CreateFleet";

#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{action}: {code}: {message}")]
pub struct Fault {
    /// As an IAM policy names it.
    pub action: &'static str,
    pub code: String,
    pub message: String,
    /// There was no answer, the answer blames the server, or the caller knows that a retry will work.
    pub is_passing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// This offering cannot be had now, for lack of machines or of quota.
    Shortage,
    SubnetFull,
    /// The account may launch no spot instance at all.
    NoSpot,
    TemplateGone,
    /// The client token has served a different request.
    TokenUsed,
    Throttled,
    /// The same call may work later.
    Passing,
    Refusal,
}

impl Fault {
    pub fn cause(&self) -> Cause {
        match self.code.as_str() {
            "InsufficientInstanceCapacity"
            | "InsufficientCapacity"
            | "InsufficientVolumeCapacity"
            | "UnfulfillableCapacity"
            | "Unsupported"
            | "SpotMaxPriceTooLow"
            | "VcpuLimitExceeded"
            | "InstanceLimitExceeded"
            | "MaxSpotInstanceCountExceeded"
            | "ReservationCapacityExceeded"
            | "MaxFleetCountExceeded" => Cause::Shortage,
            _ if self.message.contains("limit of instances in this spread placement group") => Cause::Shortage,
            "InvalidFleetConfiguration"
                if self.message.contains("not supported in your requested Availability Zone") =>
            {
                Cause::Shortage
            }
            "InsufficientFreeAddressesInSubnet" => Cause::SubnetFull,
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Cause::NoSpot,
            "IdempotentParameterMismatch" => Cause::TokenUsed,
            "RequestLimitExceeded"
            | "RequestThrottled"
            | "Throttling"
            | "ThrottlingException"
            | "TooManyRequestsException" => Cause::Throttled,
            "RequestExpired"
            | "ExpiredToken"
            | "ExpiredTokenException"
            | "InternalError"
            | "ServiceUnavailable"
            | "Unavailable" => Cause::Passing,
            _ if self.is_passing => Cause::Passing,
            "InvalidLaunchTemplateName.NotFoundException" | "InvalidLaunchTemplateId.NotFound" => Cause::TemplateGone,
            _ => Cause::Refusal,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let message = fault.to_string();
        match fault.cause() {
            Cause::Shortage | Cause::SubnetFull | Cause::NoSpot => Self::InsufficientCapacity(message),
            Cause::Throttled | Cause::TokenUsed => Self::Busy(message),
            // The fleet may have launched an instance that EC2 shows only minutes later.
            Cause::Passing if fault.action == CREATE_FLEET => Self::Busy(message),
            Cause::Passing => Self::Unavailable(message),
            Cause::TemplateGone | Cause::Refusal => Self::Refused(message),
        }
    }
}

/// Why a fleet launched nothing. It is a lack of capacity only if every entry says so.
pub fn verdict(faults: impl IntoIterator<Item = Fault>) -> Error {
    let gravest = faults.into_iter().map(Error::from).min_by_key(|error| match error {
        Error::Refused(_) => 0,
        Error::Unavailable(_) | Error::Busy(_) => 1,
        Error::InsufficientCapacity(_) => 2,
    });
    gravest.unwrap_or_else(|| Error::Unavailable("the fleet gave neither an instance nor an error".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_entry_decides() {
        let cases: [(&[&str], &str); 6] = [
            (&["InsufficientInstanceCapacity", "VcpuLimitExceeded"], "insufficient capacity: : Insuff"),
            (&["InsufficientFreeAddressesInSubnet"], "insufficient capacity"),
            (&["Unsupported", "InvalidAMIID.NotFound"], "the provider refused: : InvalidAMIID"),
            (&["UnauthorizedOperation", "RequestLimitExceeded"], "the provider refused: : Unauthorized"),
            (&["IdempotentParameterMismatch"], "the provider is busy"),
            (&[], "the provider is unavailable"),
        ];
        for (codes, expected) in cases {
            let error = verdict(codes.iter().map(|code| Fault { code: code.to_string(), ..Fault::default() }));
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_type_that_a_zone_does_not_sell_is_a_shortage() {
        let message =
            "Your requested instance type (m5.large) is not supported in your requested Availability Zone (a).";
        let cause = |message: &str| {
            Fault { code: "InvalidFleetConfiguration".into(), message: message.into(), ..Fault::default() }.cause()
        };
        assert_eq!([cause(message), cause("other")], [Cause::Shortage, Cause::Refusal]);
    }

    #[test]
    fn a_shortage_is_no_outage_though_it_comes_as_a_server_error() {
        let cause = |code: &str| Fault { code: code.into(), is_passing: true, ..Fault::default() }.cause();
        assert_eq!([cause("InsufficientInstanceCapacity"), cause("Novel")], [Cause::Shortage, Cause::Passing]);
    }
}
