use std::collections::BTreeMap;

use serde_json::json;
use serde_json::value::RawValue;

use super::*;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Sample<'a> {
    list: Vec<Option<[u64; 16]>>,
    maps: Vec<BTreeMap<String, String>>,
    any: Value,
    number: u8,
    #[serde(borrow)]
    raw: Option<&'a RawValue>,
}

#[test]
fn only_what_is_kept_counts() {
    let long = "x".repeat(2 << 20);
    let cases = [
        (json!({"list": vec![(); 1000], "maps": vec![json!({"a": ""}); 1000]}), true),
        (json!({"skipped": vec![json!({"a": ""}); 100_000], "also": long}), true),
        (json!({"raw": [long]}), true),
        (json!({"list": vec![(); 10_000]}), false),
        (json!({"maps": vec![json!({"a": ""}); 10_000]}), false),
        (json!({"any": vec![json!({"": {"": {"": 0}}}); 1000]}), false),
        (json!({"any": long}), false),
        (json!({"number": long}), false),
        (json!({&long: 1}), false),
    ];
    for (index, (value, fits)) in cases.into_iter().enumerate() {
        let failure = from_str::<Sample>(&value.to_string(), 1).err();
        assert_eq!(failure, (!fits).then_some(TooLarge { mib: 1 }.into()), "case {index}");
    }
}

#[test]
fn a_fault_is_named_in_few_words() {
    let message = |text: &str| from_str::<Sample>(text, 1).unwrap_err().to_string();
    assert!(message(r#"{"maps": [{"a": 1}]}"#).starts_with("maps[0].a: invalid type: integer `1`"));
    assert!(message("{} {}").starts_with("trailing characters"));
    assert_eq!(message(&json!({"number": "x".repeat(100_000)}).to_string()).len(), MAX_MESSAGE_CHARS + 3);
}
