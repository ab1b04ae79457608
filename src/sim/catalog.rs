//! The built-in catalog: real EC2 shapes and on-demand prices, offered in three zones.

use std::path::Path;

use anyhow::Context;
use itertools::Itertools;

use crate::api::{decode, files};
use crate::cloud::aws::machine_type::MachineType;
use crate::cloud::aws::table;
use crate::cloud::http::CatalogDocument;
use crate::model::Catalog;

const COMMON_FAMILIES: &str = "c5 c5a c5d c6a c6g c6i c6id c7a c7g c7i g4dn g5 g6 m5 m5a m5d m6a m6g m6i m6id m7a m7g m7i \
                               p4d p5 r5 r5a r5d r6a r6g r6i r6id r7a r7g r7i t3 t3a t4g";

/// The catalog in a JSON or YAML file, or else the whole table of EC2.
pub fn load(file: Option<&Path>) -> anyhow::Result<Catalog> {
    let Some(file) = file else { return Ok(table::catalog(table::TYPES.iter())) };
    let object = files::document(file)?;
    let document: CatalogDocument = decode(&object.value).map_err(|error| object.locate(&error))?;
    document.to_model().with_context(|| format!("the catalog {}", file.display()))
}

/// The virtual machines of the common families, each family smallest first.
pub fn built_in() -> Catalog {
    let family = |it: &'static MachineType| it.name.split('.').next().unwrap_or_default();
    let common = table::TYPES.iter().filter(|it| COMMON_FAMILIES.split(' ').contains(&family(it)));
    table::catalog(
        common.filter(|it| !it.hypervisor.is_empty()).sorted_by_key(|it| (family(it), it.cpus, it.memory_mib)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LabelSource, OfferingId, Price};

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let catalog = Catalog { types: built_in().types.into_iter().step_by(30).collect(), ..Catalog::default() };
        let document = CatalogDocument::from(&catalog);
        let (json, yaml) = (serde_json::to_string(&document).unwrap(), serde_saphyr::to_string(&document).unwrap());
        let from_windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
        let utf16 = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [json.into_bytes(), yaml.into_bytes(), from_windows.into_bytes(), utf16] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(load(Some(file.path())).unwrap(), catalog);
        }
    }

    #[test]
    fn a_type_has_its_shape_price_and_labels() {
        let id = OfferingId::new("g4dn.xlarge", "us-east-1b", "spot");
        let catalog = built_in();
        let (instance_type, offering) = catalog.find(&id).unwrap();
        assert_eq!(
            instance_type.capacity.to_string(),
            "cpu=4, memory=15155Mi, pods=29, ephemeral-storage=20Gi, nvidia.com/gpu=1, vpc.amazonaws.com/pod-eni=39"
        );
        assert_eq!(offering.price, Price(210_400));
        for (key, value) in [("category", "g"), ("generation", "4"), ("family", "g4dn"), ("gpu-count", "1")] {
            assert_eq!(instance_type.labels.label(&format!("karpenter.k8s.aws/instance-{key}")), Some(value));
        }
    }
}
