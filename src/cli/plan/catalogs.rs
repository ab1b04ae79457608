//! What each pool can launch, with no provider to ask.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use super::notes::Notes;
use crate::api::ec2::{self, Class, Kind};
use crate::cloud::aws::table;
use crate::cloud::kubelet::KubeletSettings;
use crate::model::{Catalog, Name, Pool};

/// The classes of EC2 in the input, each with the reason if it cannot be used.
pub type Classes = HashMap<(Kind, Name), Result<Class, String>>;

pub struct Catalogs<'a> {
    pub listed: &'a Catalog,
    /// Whether `listed` is the shipped table, which can be sized again for a class.
    pub is_shipped: bool,
    pub classes: Classes,
}

/// All that a pool's catalog depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sizing {
    class: Option<Class>,
    kubelet: Option<Value>,
}

impl Catalogs<'_> {
    pub fn sizing(&self, pool: &Pool, notes: &mut Notes) -> Sizing {
        let settings = &pool.template.settings;
        let named = settings.class.as_ref().and_then(|it| Some((Kind::of(it)?, it.name.clone())));
        let class = match (&named, &settings.provider) {
            (Some(key), _) => self.classes.get(key).cloned(),
            (None, inline) => inline.as_ref().and_then(|it| ec2::read_inline(it).ok()).map(Ok),
        };
        let name = named.as_ref().map_or(&pool.id.name, |(_, name)| name);
        match &class {
            Some(_) if !self.is_shipped => {
                notes.leave_out(name, "node classes, since --catalog states what each type holds")
            }
            Some(Err(why)) => notes.leave_out(format_args!("{name} ({why})"), "node classes that Tenon cannot use"),
            None if named.is_some() && self.is_shipped => {
                notes.leave_out(
                    name,
                    "node classes that are not in the input, whose nodes get AL2023 and a 20 GiB disk",
                );
            }
            _ => {}
        }
        let class = class.and_then(Result::ok).or_else(|| settings.is_dedicated.then(Class::default));
        let class = class.map(|class| Class { is_dedicated: settings.is_dedicated, ..class });
        Sizing { class: class.filter(|_| self.is_shipped), kubelet: settings.kubelet.clone() }
    }

    /// A provider would do this when it is asked for its instance types.
    pub fn catalog(&self, Sizing { class, kubelet }: &Sizing) -> anyhow::Result<Catalog> {
        if let Some(mut class) = class.clone() {
            class.kubelet.extend(kubelet.as_ref().and_then(Value::as_object).cloned().unwrap_or_default());
            return table::catalog_for(&class, table::TYPES.iter());
        }
        let Some(kubelet) = kubelet else { return Ok(self.listed.clone()) };
        let settings = KubeletSettings::read(Some(kubelet))?;
        Ok(Catalog {
            types: self.listed.types.iter().map(|it| settings.apply(it)).try_collect()?,
            ..Catalog::default()
        })
    }
}
