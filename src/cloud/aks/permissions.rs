//! Whether Tenon's identity may create and delete agent pools. Azure has no dry run for those calls.

use serde::Deserialize;

const NEEDED: [&str; 2] = [
    "Microsoft.ContainerService/managedClusters/agentPools/write",
    "Microsoft.ContainerService/managedClusters/agentPools/delete",
];

/// What one role of the caller allows on a resource.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    actions: Vec<String>,
    not_actions: Vec<String>,
}

/// The actions that no role allows.
pub fn missing(permissions: &[Permission]) -> Vec<&'static str> {
    NEEDED.into_iter().filter(|action| !permissions.iter().any(|it| it.allows(action))).collect()
}

impl Permission {
    fn allows(&self, action: &str) -> bool {
        let covers = |pattern: &String| wildmatch::WildMatch::new_case_insensitive(pattern).matches(action);
        self.actions.iter().any(covers) && !self.not_actions.iter().any(covers)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_action_needs_one_role_that_allows_it_and_does_not_except_it() {
        let cases = [
            (json!([{"actions": ["*"], "notActions": ["Microsoft.Authorization/*/Write"]}]), &[][..]),
            (json!([{"actions": ["*/read"]}]), &NEEDED[..]),
            (json!([{"actions": ["microsoft.containerservice/*"], "notActions": ["*/delete"]}]), &NEEDED[1..]),
            (json!([{"actions": ["*"], "notActions": ["*/delete"]}, {"actions": [NEEDED[1]]}]), &[][..]),
        ];
        for (roles, expected) in cases {
            assert_eq!(missing(&serde_json::from_value::<Vec<_>>(roles.clone()).unwrap()), expected, "{roles}");
        }
    }
}
