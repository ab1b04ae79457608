//! The objects of Dynamic Resource Allocation, `resource.k8s.io/v1`, read as far as a plan needs them.

mod claim;
mod functions;
mod growth;
mod selector;
mod slice;
#[cfg(test)]
mod tests;

use k8s_openapi::api::resource::v1 as resource;
use kube::api::{ApiResource, DynamicObject};

pub use self::claim::{Allocation, Class, Consumer, Requests, StoredClaim};
pub use self::slice::{DeviceDocument, PoolId, PublishedDevice, Slice};
use super::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Class,
    Template,
    Claim,
    Slice,
}

#[derive(Clone, Debug)]
pub enum Object {
    Class(Class),
    Template(Requests),
    Claim(StoredClaim),
    Slice(Slice),
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Class, Self::Template, Self::Claim, Self::Slice];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Class => ApiResource::erase::<resource::DeviceClass>(&()),
            Self::Template => ApiResource::erase::<resource::ResourceClaimTemplate>(&()),
            Self::Claim => ApiResource::erase::<resource::ResourceClaim>(&()),
            Self::Slice => ApiResource::erase::<resource::ResourceSlice>(&()),
        }
    }

    /// `None` for a claim that was made for one pod and has no devices yet. Its template says all there is to know.
    pub fn read(self, object: &DynamicObject) -> Result<Option<Object>, Error> {
        Ok(match self {
            Self::Class => Some(Object::Class(claim::read_class(object)?)),
            Self::Template => Some(Object::Template(claim::read_template(object)?)),
            Self::Claim => claim::read(object)?.map(Object::Claim),
            Self::Slice => Some(Object::Slice(slice::read(object)?)),
        })
    }
}
