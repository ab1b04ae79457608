//! Stands between the SDK and moto. It supplies what moto lacks, injects faults, and refuses what the policy would.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tenon::cloud::aws::table;

use super::inventory::{self, Reservation};
use super::limits::Limits;
use super::moto::Moto;
use super::xml::{self, element, elements};
use super::{Call, Launch, ZONES, policy};

type Answer = (StatusCode, String);

/// A fleet's override fails with `code` if its capacity type, instance type or subnet is `what`.
pub struct SoldOut {
    pub what: String,
    pub code: &'static str,
}

#[derive(Default)]
pub struct Behaviour {
    /// The region's instance types. Empty for all that moto knows.
    pub types: Vec<&'static str>,
    /// Public SSM parameters.
    pub parameters: HashMap<String, String>,
    /// On-demand prices, as a multiple of the shipped ones. Spot costs a quarter of those, and more in later zones.
    pub price_factor: f64,
    pub sold_out: Vec<SoldOut>,
    /// So many more calls of each action are throttled.
    pub throttled: HashMap<&'static str, usize>,
    pub denied: Vec<&'static str>,
    /// Fleets launch, and answer with a server error.
    pub loses_fleet_answers: bool,
    /// No instance shows, and none can be terminated.
    pub hides_instances: bool,
    /// Templates and profiles look years old.
    pub backdates: bool,
    /// The caller has Karpenter's IAM policy, and not Tenon's.
    pub has_karpenters_policy: bool,
    /// The proxy keeps the instances, and moto never hears of them.
    pub keeps_instances: bool,
    pub reservations: Vec<Reservation>,
    pub limits: Option<Limits>,
    /// By subnet.
    pub zones: HashMap<String, &'static str>,

    pub calls: Vec<Call>,
    /// How many calls went over the `limits`.
    pub over_limit: usize,
    pub launches: Vec<Launch>,
}

pub struct Proxy {
    pub moto: Moto,
    pub behaviour: Mutex<Behaviour>,
    /// By client token.
    fleets: tokio::sync::Mutex<HashMap<String, (Call, Answer)>>,
    /// moto takes seconds to list instance types, which is too long for every page.
    fixed_lists: Mutex<HashMap<String, (String, Vec<String>)>>,
}

impl Proxy {
    pub fn new(moto: Moto, behaviour: Behaviour) -> Arc<Self> {
        Arc::new(Self {
            moto,
            behaviour: behaviour.into(),
            fleets: Default::default(),
            fixed_lists: Default::default(),
        })
    }

    pub fn router(self: &Arc<Self>) -> axum::Router {
        // A task of its own, so that a launch is completed and recorded even if its caller dies.
        let detached = |State(proxy): State<Arc<Self>>, method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            tokio::spawn(async move { proxy.answer(method, uri, headers, body).await }).await.unwrap()
        };
        axum::Router::new().fallback(detached).with_state(self.clone())
    }

    async fn answer(&self, method: Method, uri: Uri, headers: HeaderMap, body: String) -> Answer {
        let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let service = header("authorization").split('/').nth(3).expect("the request is signed");
        let mut call = Call::default();
        if header("content-type").contains("urlencoded") {
            call.fields =
                reqwest::Url::parse(&format!("http://127.0.0.1?{body}")).unwrap().query_pairs().into_owned().collect();
        }
        let action = match (service, header("x-amz-target").split_once('.')) {
            ("eks", _) if method == Method::GET && uri.path().starts_with("/clusters/") => "DescribeCluster",
            (_, Some((_, action))) => action,
            _ => call.field("Action"),
        };
        call.action = format!("{service}:{action}");
        if let Some(answer) = self.intercept(&call, serde_json::from_str(&body).unwrap_or_default()) {
            return answer;
        }
        let (status, text) = match call.action.as_str() {
            "ec2:CreateFleet" => self.fleet(&call).await,
            "ec2:TerminateInstances" if self.behaviour.lock().keeps_instances => {
                (StatusCode::OK, element("TerminateInstancesResponse", ""))
            }
            action if action.starts_with("ec2:Describe") => self.page(&call).await,
            _ => {
                let request =
                    self.moto.request(service, method, uri.path()).header("content-type", header("content-type"));
                let target = headers.iter().filter(|(name, _)| *name == "x-amz-target");
                send(target.fold(request, |request, (name, value)| request.header(name, value)).body(body)).await
            }
        };
        let mut behaviour = self.behaviour.lock();
        for launch in &mut behaviour.launches {
            launch.is_terminated |= call.action == "ec2:TerminateInstances" && call.field("InstanceId.1") == launch.id;
        }
        match behaviour.backdates {
            true => {
                (status, text.replace("<createTime>20", "<createTime>19").replace("<CreateDate>20", "<CreateDate>19"))
            }
            false => (status, text),
        }
    }

    /// The calls that never reach moto.
    fn intercept(&self, call: &Call, body: Value) -> Option<Answer> {
        let mut behaviour = self.behaviour.lock();
        behaviour.calls.push(call.clone());
        let allows = if behaviour.has_karpenters_policy { policy::karpenters_allows } else { policy::allows };
        if !allows(call) || behaviour.denied.contains(&call.action.as_str()) {
            return Some(error(call, StatusCode::FORBIDDEN, "UnauthorizedOperation"));
        }
        if let Some(left) = behaviour.throttled.get_mut(call.action.as_str()).filter(|left| **left > 0) {
            *left -= 1;
            return Some(error(call, StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded"));
        }
        if call.action.starts_with("ec2:") && behaviour.limits.as_mut().is_some_and(|it| !it.admit(&call.action)) {
            behaviour.over_limit += 1;
            return Some(error(call, StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded"));
        }
        Some(match call.action.as_str() {
            _ if call.is_dry_run() => error(call, StatusCode::PRECONDITION_FAILED, "DryRunOperation"),
            "pricing:GetProducts" => (StatusCode::OK, behaviour.products(&body).to_string()),
            "ec2:TerminateInstances" if behaviour.hides_instances => {
                error(call, StatusCode::BAD_REQUEST, "InvalidInstanceID.NotFound")
            }
            "ssm:GetParameter" => match behaviour.parameters.get(body["Name"].as_str()?) {
                Some(value) => (StatusCode::OK, json!({"Parameter": {"Value": value}}).to_string()),
                None => error(call, StatusCode::BAD_REQUEST, "ParameterNotFound"),
            },
            _ => return None,
        })
    }

    /// Every list of more than one item comes in pages, if the call has any.
    async fn page(&self, call: &Call) -> Answer {
        let (name, items) = match self.whole_list(call).await {
            Ok(list) => list,
            Err(answer) => return answer,
        };
        let start: usize = call.field("NextToken").parse().unwrap_or(0);
        let end = start
            + call.field("MaxResults").parse().map_or(items.len(), |most: usize| most.min(items.len().div_ceil(2)));
        let next = if end < items.len() { element("nextToken", end) } else { String::new() };
        let items = items.iter().take(end).skip(start).join("");
        (StatusCode::OK, element(&format!("{}Response", call.field("Action")), element(&name, items) + &next))
    }

    async fn whole_list(&self, call: &Call) -> Result<(String, Vec<String>), Answer> {
        let mut fields = call.fields.clone();
        fields.remove("NextToken");
        let (types, is_hidden) = {
            let behaviour = self.behaviour.lock();
            if let Some((name, items)) = behaviour.own_list(call) {
                return Ok((name.into(), items));
            }
            (behaviour.types.clone(), behaviour.hides_instances && call.action == "ec2:DescribeInstances")
        };
        let types_field = match call.field("Action") {
            "DescribeInstanceTypes" => Some("InstanceType"),
            "DescribeInstanceTypeOfferings" => {
                fields.insert("Filter.1.Name".into(), "instance-type".into());
                Some("Filter.1.Value")
            }
            _ => None,
        };
        if let Some(field) = types_field {
            if let Some(list) = self.fixed_lists.lock().get(&call.action) {
                return Ok(list.clone());
            }
            fields.extend(types.iter().zip(1..).map(|(name, index)| (format!("{field}.{index}"), name.to_string())));
        }
        let (status, text) = send(self.moto.form("ec2", fields)).await;
        if !status.is_success() {
            return Err((status, text));
        }
        let (name, items) = xml::list(&text);
        if types_field.is_some() {
            self.fixed_lists.lock().insert(call.action.clone(), (name.clone(), items.clone()));
        }
        Ok((name, if is_hidden { vec![] } else { items }))
    }

    async fn fleet(&self, call: &Call) -> Answer {
        let mut fleets = self.fleets.lock().await;
        let answer = match fleets.get(call.field("ClientToken")) {
            Some((first, answer)) if first == call => answer.clone(),
            Some(_) => return error(call, StatusCode::BAD_REQUEST, "IdempotentParameterMismatch"),
            None => self.launch(call).await,
        };
        if answer.0.is_success() {
            fleets.insert(call.field("ClientToken").to_owned(), (call.clone(), answer.clone()));
        }
        match self.behaviour.lock().loses_fleet_answers {
            true => error(call, StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
            false => answer,
        }
    }

    /// moto gets the first override that is not sold out. Each that is becomes an error inside the answer.
    async fn launch(&self, call: &Call) -> Answer {
        let (mut errors, mut open) = (String::new(), None);
        for [template, instance_type, subnet] in call.overrides() {
            let applies = |it: &&SoldOut| [call.capacity_type(), instance_type, subnet].contains(&it.what.as_str());
            let behaviour = self.behaviour.lock();
            let full = behaviour.is_reservation_full(template).then_some("ReservationCapacityExceeded");
            let Some(code) = behaviour.sold_out.iter().find(applies).map(|it| it.code).or(full) else {
                open = open.or(Some([template, instance_type, subnet]));
                continue;
            };
            let echo = element("overrides", elements([("instanceType", instance_type), ("subnetId", subnet)]));
            let entry = [("errorCode", code), ("errorMessage", "injected"), ("launchTemplateAndOverrides", &echo)];
            errors += &element("item", elements(entry));
        }
        let errors = element("errorSet", errors);
        let Some([template, instance_type, subnet]) = open else {
            return (StatusCode::OK, element("CreateFleetResponse", errors));
        };
        let (mut launch, is_kept) = {
            let behaviour = self.behaviour.lock();
            let launch = Launch {
                id: format!("i-{:017x}", behaviour.launches.len()),
                instance_type: instance_type.to_owned(),
                subnet: subnet.to_owned(),
                zone: behaviour.zones[subnet],
                at: Timestamp::now(),
                tags: call.tags().remove("instance").unwrap(),
                fleet: call.clone(),
                template: behaviour.template(template).cloned().unwrap_or_default(),
                is_terminated: false,
            };
            (launch, behaviour.keeps_instances)
        };
        let (status, text) = if is_kept { kept(&launch) } else { self.launch_in_moto(template, &mut launch).await };
        self.behaviour.lock().launches.extend(status.is_success().then_some(launch));
        (status, text.replace("</CreateFleetResponse>", &format!("{errors}</CreateFleetResponse>")))
    }

    /// Gives the launch the ID that moto chooses.
    async fn launch_in_moto(&self, template: &str, launch: &mut Launch) -> Answer {
        let mut fields = launch.fleet.fields.clone();
        fields.retain(|key, _| !key.starts_with("LaunchTemplateConfigs."));
        let chosen = [
            ("LaunchTemplateSpecification.LaunchTemplateName", template),
            ("LaunchTemplateSpecification.Version", "$Latest"),
            ("Overrides.1.InstanceType", &launch.instance_type),
            ("Overrides.1.SubnetId", &launch.subnet),
        ];
        fields.extend(chosen.map(|(key, value)| (format!("LaunchTemplateConfigs.1.{key}"), value.to_owned())));
        let (status, text) = send(self.moto.form("ec2", fields)).await;
        if status.is_success() {
            launch.id = xml::texts(&text, "item").into_iter().find(|text| text.starts_with("i-")).unwrap();
            self.attach_groups(launch).await;
        }
        (status, text)
    }

    /// moto leaves out the template's security groups.
    async fn attach_groups(&self, launch: &Launch) {
        let groups = launch.groups().into_iter().zip(1..).map(|(group, index)| (format!("GroupId.{index}"), group));
        let groups = groups.collect_vec();
        if !groups.is_empty() {
            let fields = groups.iter().map(|(key, group)| (key.as_str(), *group)).chain([("InstanceId", &*launch.id)]);
            self.moto.query("ec2", "ModifyInstanceAttribute", &fields.collect_vec()).await;
        }
    }
}

/// The answer to a fleet whose instance the proxy keeps.
fn kept(launch: &Launch) -> Answer {
    let echo = element("overrides", elements([("instanceType", &launch.instance_type), ("subnetId", &launch.subnet)]));
    let entry = elements([("instanceIds", &element("item", &launch.id)), ("launchTemplateAndOverrides", &echo)]);
    (StatusCode::OK, element("CreateFleetResponse", element("fleetInstanceSet", element("item", entry))))
}

impl Behaviour {
    /// The name and the items of a list that moto is not asked for.
    fn own_list(&self, call: &Call) -> Option<(&'static str, Vec<String>)> {
        Some(match call.field("Action") {
            "DescribeSpotPriceHistory" => ("spotPriceHistorySet", self.spot_prices()),
            "DescribePlacementGroups" => ("placementGroupSet", inventory::placement_groups(call)),
            "DescribeCapacityReservations" => {
                let named = self.reservations.iter().filter(|it| it.id == call.field("CapacityReservationId.1"));
                ("capacityReservationSet", named.map(|it| it.describe(&self.launches)).collect())
            }
            // moto cannot filter by placement group.
            "DescribeInstances"
                if self.keeps_instances || call.filters().iter().any(|(name, _)| *name == "placement-group-name") =>
            {
                ("reservationSet", inventory::instances(call, if self.hides_instances { &[] } else { &self.launches }))
            }
            _ => return None,
        })
    }

    /// The call that created it.
    fn template(&self, name: &str) -> Option<&Call> {
        let is_creation = |it: &&Call| it.action == "ec2:CreateLaunchTemplate" && !it.is_dry_run();
        self.calls.iter().filter(is_creation).find(|it| it.field("LaunchTemplateName") == name)
    }

    fn is_reservation_full(&self, template: &str) -> bool {
        let is_targeted = |it: &&Reservation| self.template(template).is_some_and(|call| call.reservation() == it.id);
        self.reservations.iter().find(is_targeted).is_some_and(|it| it.available(&self.launches) == 0)
    }

    fn priced(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let types: HashSet<_> = self.types.iter().copied().collect();
        let sold = table::TYPES.iter().filter(move |it| types.is_empty() || types.contains(it.name.as_str()));
        sold.map(|it| (it.name.as_str(), it.price.unwrap() * self.price_factor))
    }

    fn products(&self, request: &Value) -> Value {
        let wants_metal = request["Filters"].to_string().contains("bare metal");
        let products = self.priced().filter(|(name, _)| name.contains(".metal") == wants_metal).map(|(name, price)| {
            let dimensions = json!({"SKU.TERM.RATE": {"unit": "Hrs", "pricePerUnit": {"USD": format!("{price:.10}")}}});
            let terms = json!({"OnDemand": {"SKU.TERM": {"priceDimensions": dimensions}}});
            json!({"product": {"attributes": {"instanceType": name}}, "terms": terms}).to_string()
        });
        let products = products.collect_vec();
        let start: usize = request["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
        let end = (start + products.len().div_ceil(2)).min(products.len());
        json!({"PriceList": products[start..end], "NextToken": (end < products.len()).then(|| end.to_string())})
    }

    fn spot_prices(&self) -> Vec<String> {
        let offers = self.priced().cartesian_product(ZONES.into_iter().zip([0.25, 0.3]));
        let entries = offers.map(|((name, price), (zone, share))| {
            let price = format!("{:.6}", price * share);
            element("item", elements([("instanceType", name), ("availabilityZone", zone), ("spotPrice", &price)]))
        });
        entries.collect()
    }
}

async fn send(request: reqwest::RequestBuilder) -> Answer {
    let answer = request.send().await.unwrap();
    (answer.status(), answer.text().await.unwrap())
}

/// In the form of the call's service.
fn error(call: &Call, status: StatusCode, code: &str) -> Answer {
    let entry = element("Error", elements([("Code", code), ("Message", "injected")]));
    let body = match call.action.split(':').next() {
        Some("ec2") => element("Response", element("Errors", entry)),
        Some("iam") => element("ErrorResponse", entry),
        _ => json!({"__type": code, "message": "injected"}).to_string(),
    };
    (status, body)
}
