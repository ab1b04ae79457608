//! What a node costs on EC2 beyond its instance. The figures are AWS's list prices for us-east-1, in US dollars.

use super::machine_type::MachineType;
use super::template;
use crate::api::ec2::{Class, Disk};
use crate::model::{CpuCredits, ExtraCosts, Price};

const PUBLIC_ADDRESS: Price = Price(5_000);
/// What a gp3 volume has without further charge.
const FREE_IOPS: i32 = 3000;
const FREE_MIB_PER_SECOND: i32 = 125;

pub fn of(class: &Class, machine: &MachineType, has_public_address: bool) -> ExtraCosts {
    let disks = template::disks(class, 0);
    // Without a disk of the class's, the instance has the one that its image comes with.
    let monthly: f64 = if disks.is_empty() { monthly(&Disk::default()) } else { disks.iter().map(monthly).sum() };
    let disks = Price::from_hourly(monthly / Price::HOURS_PER_MONTH).unwrap_or_default();
    let address = if has_public_address { PUBLIC_ADDRESS } else { Price(0) };
    ExtraCosts { per_node: disks + address, cpu_credits: cpu_credits(machine) }
}

fn monthly(Disk { size_gib, ebs, .. }: &Disk) -> f64 {
    let gib = f64::from(size_gib.unwrap_or(template::DEFAULT_DISK_GIB));
    let beyond = |stated: Option<i32>, free: i32| f64::from(stated.unwrap_or(0).saturating_sub(free).max(0));
    match ebs.volume_type.as_deref().unwrap_or("gp3") {
        "gp2" => 0.10 * gib,
        "io1" | "io2" => 0.125 * gib + 0.065 * beyond(ebs.iops, 0),
        "st1" => 0.045 * gib,
        "sc1" => 0.015 * gib,
        "standard" => 0.05 * gib,
        _ => 0.08 * gib + 0.005 * beyond(ebs.iops, FREE_IOPS) + 0.04 * beyond(ebs.throughput, FREE_MIB_PER_SECOND),
    }
}

/// T1 and T2 instances are slowed down when their credits run out, and not charged. They are priced as in unlimited
/// mode all the same, since that is what the CPU which their pods request would cost.
fn cpu_credits(machine: &MachineType) -> Option<CpuCredits> {
    let (family, size) = machine.name.split_once('.')?;
    family.strip_prefix('t').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    let millicores_per_cpu = match (family, size) {
        ("t2", "xlarge") => 225,
        ("t2", "2xlarge") => 170,
        (_, "nano") => 50,
        (_, "micro") => 100,
        (_, "small" | "medium") => 200,
        (_, "large") => 300,
        _ => 400,
    };
    let price = Price(if machine.arch == "arm64" { 40_000 } else { 50_000 });
    Some(CpuCredits { baseline: machine.cpus * millicores_per_cpu, price })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::ec2::Ebs;
    use crate::cloud::aws::table;

    #[test]
    fn a_burstable_types_baseline_is_the_credits_that_it_earns() {
        let earned_per_hour = |name| Some(cpu_credits(table::find(name).unwrap())?.baseline as f64 * 60.0 / 1000.0);
        let names = ["t2.nano", "t2.2xlarge", "t3.small", "t3a.large", "t4g.2xlarge", "m5.large", "trn1.2xlarge"];
        assert_eq!(
            names.map(earned_per_hour),
            [Some(3.0), Some(81.6), Some(24.0), Some(36.0), Some(192.0), None, None]
        );
    }

    #[test]
    fn a_node_pays_for_its_disks_and_its_address() {
        let ebs = Ebs { volume_type: Some("gp3".into()), iops: Some(4000), throughput: Some(250), ..Ebs::default() };
        let fast = Class { disks: vec![Disk { size_gib: Some(100), ebs, ..Disk::default() }], ..Class::default() };
        let monthly = |class: &Class, has_address| {
            let per_node = of(class, table::find("m5.large").unwrap(), has_address).per_node;
            format!("{:.2}", per_node.hourly() * Price::HOURS_PER_MONTH)
        };
        let default = Class::default();
        assert_eq!(
            [monthly(&default, false), monthly(&default, true), monthly(&fast, false)],
            ["1.60", "5.25", "18.00"]
        );
    }
}
