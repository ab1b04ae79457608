//! Which nodes an edit of a pool or of a node class would replace.

use crate::api;
use crate::api::admission::Edit;
use crate::cloud::class_edit::{self, Effect};
use crate::decide::View;
use crate::model::{Claim, Pool};

/// One line for whoever makes the edit. `None` if it replaces no node.
pub fn warning(View { config, store, .. }: &View, edit: &Edit) -> Option<String> {
    let replaces = |pool: &Pool| pool.disruption.replaces_drifted || config.replaces_all_drifted;
    let staying = || store.fleet.claims().filter(|claim| !claim.is_leaving() && claim.status.drifted.is_none());
    let (effect, count) = match edit {
        Edit::Pool { old, new } => {
            let own = staying().filter(|claim| replaces(new) && claim.pool.as_ref() == Some(&new.id));
            (Effect::Replaces, own.filter(|claim| new_drift(claim, old, new).is_some()).count())
        }
        Edit::Class { old, new } => {
            let uses_it =
                |pool: &Pool| pool.template.settings.class.as_ref().is_some_and(|it| class_edit::is_named(it, new));
            let affected =
                staying().filter(|claim| store.pools.of(claim).is_some_and(|pool| replaces(pool) && uses_it(pool)));
            (class_edit::effect(old, new)?, affected.count())
        }
    };
    let verb = if effect == Effect::Replaces { "will replace" } else { "may replace up to" };
    (count > 0).then(|| format!("this edit {verb} {count} node(s) as drifted, within the disruption budgets"))
}

/// The reason for which the claim would drift under the new pool, unless it has drifted under the old one already.
pub fn new_drift(claim: &Claim, old: &Pool, new: &Pool) -> Option<String> {
    api::claim::drift(claim, new).filter(|_| api::claim::drift(claim, old).is_none())
}
