//! The questions that tell whether a service account of some namespace may write NodeClaims or Machines.
//!
//! Claims have no namespace, so only a ClusterRoleBinding grants that. The accounts to ask about come from those
//! bindings and not from the namespace, where a tenant could create any number to slow the answer down.

use std::collections::BTreeSet;

use itertools::{chain, iproduct};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;

use super::{GENERATIONS, claim};

const USER_PREFIX: &str = "system:serviceaccount:";
const VERBS: [&str; 4] = ["create", "update", "patch", "delete"];

/// The user names of the service accounts that some ClusterRoleBinding names.
#[derive(Default)]
pub struct BoundAccounts(BTreeSet<String>);

impl BoundAccounts {
    pub fn add(&mut self, binding: ClusterRoleBinding) {
        let users = binding.subjects.into_iter().flatten().filter_map(|subject| match subject.kind.as_str() {
            "ServiceAccount" => Some(format!("{USER_PREFIX}{}:{}", subject.namespace?, subject.name)),
            "User" => Some(subject.name).filter(|name| name.starts_with(USER_PREFIX)),
            _ => None,
        });
        self.0.extend(users);
    }

    /// An account of the namespace may write claims if one of these is allowed.
    pub fn reviews(&self, namespace: &str) -> Vec<SubjectAccessReview> {
        let prefix = format!("{USER_PREFIX}{namespace}:");
        let named = self.0.range(prefix.clone()..).take_while(|user| user.starts_with(&prefix)).cloned();
        // All accounts of a namespace are in the same groups, so `default` answers for those that no binding names.
        let users: BTreeSet<_> = chain(named, [format!("{prefix}default")]).collect();
        let groups = [
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ];
        let reviews = iproduct!(VERBS, GENERATIONS.iter(), &users).map(|(verb, generation, user)| {
            let claims = claim::resource(*generation);
            let attributes = ResourceAttributes {
                group: Some(claims.group),
                resource: Some(claims.plural),
                verb: Some(verb.into()),
                ..ResourceAttributes::default()
            };
            let spec = SubjectAccessReviewSpec {
                user: Some(user.clone()),
                groups: Some(groups.to_vec()),
                resource_attributes: Some(attributes),
                ..SubjectAccessReviewSpec::default()
            };
            SubjectAccessReview { spec, ..SubjectAccessReview::default() }
        });
        reviews.collect()
    }
}
