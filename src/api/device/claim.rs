//! DeviceClasses, ResourceClaims and their templates.

use itertools::Itertools;
use k8s_openapi::api::resource::v1 as resource;
use kube::api::DynamicObject;

use super::{PoolId, selector};
use crate::api::{Error, Within, each, ensure, json, meta};
use crate::model::{DeviceClaim, DeviceRequest, Name, NodeTerm, Selector};

/// On the claims that are made for one pod: from a template, or for its extended resources.
const GENERATED: [&str; 2] =
    ["resource.kubernetes.io/pod-claim-name", "resource.kubernetes.io/extended-resource-claim"];
/// Kubernetes' limits.
const MOST_REQUESTS: usize = 32;
const MOST_ALTERNATIVES: usize = 8;
const MOST_SELECTORS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Class {
    pub selectors: Vec<Selector>,
    /// The extended resource that the class's devices provide.
    pub extended_resource: Option<Name>,
}

/// What a claim asks for, without the selectors of its classes. An error names a field that Tenon does not model.
pub type Requests = Result<DeviceClaim, &'static str>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredClaim {
    /// `None` for a claim that was made for one pod.
    pub requests: Option<Requests>,
    pub allocation: Option<Allocation>,
    pub is_deleted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    /// Each device's pool and name.
    pub devices: Vec<(PoolId, Name)>,
    /// Those of the devices that other claims cannot have, which leaves out admin access.
    pub exclusive: Vec<(PoolId, Name)>,
    /// Where the devices can be used. One term must match, if there are any.
    pub node_terms: Vec<NodeTerm>,
    pub consumers: Vec<Consumer>,
}

/// An entry of a claim's `reservedFor`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumer {
    pub name: Name,
    pub uid: Name,
    pub is_pod: bool,
}

pub(super) fn read_class(object: &DynamicObject) -> Result<Class, Error> {
    let spec: resource::DeviceClassSpec = json::part(object, "spec")?;
    Ok(Class {
        selectors: selectors(&spec.selectors).within("spec")?,
        extended_resource: meta::non_empty(spec.extended_resource_name.as_deref()),
    })
}

pub(super) fn read_template(object: &DynamicObject) -> Result<Requests, Error> {
    let template: resource::ResourceClaimTemplateSpec = json::part(object, "spec")?;
    requests(template.spec).within("spec.spec.devices")
}

pub(super) fn read(object: &DynamicObject) -> Result<Option<StoredClaim>, Error> {
    let allocation = allocation(json::part(object, "status")?).within("status.allocation")?;
    let is_generated = GENERATED.iter().any(|key| meta::annotation(&object.metadata, key).is_some());
    let requests = (!is_generated).then(|| requests(json::part(object, "spec")?).within("spec.devices")).transpose()?;
    let is_deleted = object.metadata.deletion_timestamp.is_some();
    Ok((requests.is_some() || allocation.is_some()).then_some(StoredClaim { requests, allocation, is_deleted }))
}

fn allocation(status: resource::ResourceClaimStatus) -> Result<Option<Allocation>, Error> {
    let Some(allocation) = status.allocation else { return Ok(None) };
    let results = allocation.devices.and_then(|devices| devices.results).unwrap_or_default();
    let id = |it: &resource::DeviceRequestAllocationResult| {
        (PoolId { driver: it.driver.as_str().into(), name: it.pool.as_str().into() }, it.device.as_str().into())
    };
    let consumer = |it: resource::ResourceClaimConsumerReference| Consumer {
        is_pod: it.resource == "pods",
        name: it.name.into(),
        uid: it.uid.into(),
    };
    let node_terms = allocation.node_selector.as_ref().map(crate::api::selector::node_selector).transpose();
    Ok(Some(Allocation {
        devices: results.iter().map(id).collect(),
        exclusive: results.iter().filter(|it| it.admin_access != Some(true)).map(id).collect(),
        node_terms: node_terms.within("nodeSelector")?.unwrap_or_default(),
        consumers: status.reserved_for.into_iter().flatten().map(consumer).collect(),
    }))
}

fn requests(spec: resource::ResourceClaimSpec) -> Result<Requests, Error> {
    let resource::DeviceClaim { requests, constraints, .. } = spec.devices.unwrap_or_default();
    at_most(&requests, MOST_REQUESTS, "requests")?;
    at_most(&constraints, MOST_REQUESTS, "constraints")?;
    let constraints = constraints.unwrap_or_default();
    let claim = DeviceClaim(each(&requests, |request| alternatives(request, &constraints)).within("requests")?);
    let asks_for_capacity = |it: &resource::DeviceRequest| {
        it.exactly.iter().any(|it| it.capacity.is_some())
            || it.first_available.iter().flatten().any(|it| it.capacity.is_some())
    };
    Ok(if requests.iter().flatten().any(asks_for_capacity) {
        Err("capacity.requests")
    } else if constraints.iter().any(|constraint| constraint.match_attribute.is_none()) {
        Err("distinctAttribute")
    } else if claim.0.iter().flatten().any(|it| it.count.is_none() && !it.match_attributes.is_empty()) {
        // The scheduler gives up on the whole pod as soon as it looks at any node whose devices do not all match.
        Err("matchAttribute on a request for all devices")
    } else {
        Ok(claim)
    })
}

fn alternatives(
    request: &resource::DeviceRequest,
    constraints: &[resource::DeviceConstraint],
) -> Result<Vec<DeviceRequest>, Error> {
    let read = |name: String, class: &String, stated: &Option<_>, mode: &Option<String>, count: Option<i64>| {
        ensure(!class.is_empty(), "deviceClassName", "is missing")?;
        let covers = |names: &Vec<String>| names.is_empty() || names.contains(&request.name) || names.contains(&name);
        let covering = constraints.iter().enumerate().filter(|(_, it)| it.requests.as_ref().is_none_or(covers));
        Ok(DeviceRequest {
            match_attributes: covering.filter_map(|(at, it)| Some((at, it.match_attribute.as_ref()?.into()))).collect(),
            name: name.into(),
            class: class.into(),
            selectors: selectors(stated)?,
            count: device_count(mode.as_deref(), count)?,
            ..DeviceRequest::default()
        })
    };
    at_most(&request.first_available, MOST_ALTERNATIVES, "firstAvailable")?;
    let exactly = request.exactly.as_ref().map(|it| {
        let read = read(request.name.clone(), &it.device_class_name, &it.selectors, &it.allocation_mode, it.count);
        read.map(|read| DeviceRequest { admin_access: it.admin_access == Some(true), ..read }).within("exactly")
    });
    let first_available = each(&request.first_available, |it| {
        read(
            format!("{}/{}", request.name, it.name),
            &it.device_class_name,
            &it.selectors,
            &it.allocation_mode,
            it.count,
        )
    });
    let first_available = first_available.within("firstAvailable")?;
    ensure(exactly.is_some() == first_available.is_empty(), "", "needs either exactly or firstAvailable")?;
    exactly.into_iter().chain(first_available.into_iter().map(Ok)).try_collect()
}

/// `None` stands for all devices.
fn device_count(mode: Option<&str>, count: Option<i64>) -> Result<Option<u32>, Error> {
    match (mode.unwrap_or_default(), count.unwrap_or(0)) {
        ("All", _) => Ok(None),
        ("ExactCount" | "", count @ 0..) => Ok(Some(count.max(1).try_into().unwrap_or(u32::MAX))),
        ("ExactCount" | "", _) => Err(Error::new("count", "must be at least 1")),
        (other, _) => Err(Error::new("allocationMode", format!("must be ExactCount or All, not {other:?}"))),
    }
}

fn selectors(stated: &Option<Vec<resource::DeviceSelector>>) -> Result<Vec<Selector>, Error> {
    at_most(stated, MOST_SELECTORS, "selectors")?;
    let read = |it: &resource::DeviceSelector| {
        let cel = it.cel.as_ref().ok_or_else(|| Error::new("cel", "is missing"))?;
        selector::compile(&cel.expression).within("cel.expression")
    };
    each(stated, read).within("selectors")
}

fn at_most<T>(items: &Option<Vec<T>>, most: usize, field: &str) -> Result<(), Error> {
    ensure(items.iter().flatten().count() <= most, field, format_args!("is over the limit of {most} items"))
}
