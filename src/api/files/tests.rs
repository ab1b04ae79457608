use serde_json::json;

use super::*;

fn objects(text: impl Read) -> anyhow::Result<Vec<Object>> {
    let mut objects = Vec::new();
    Reader::new("in".into(), text).for_each_object(&mut |object| {
        objects.push(object);
        Ok(())
    })?;
    Ok(objects)
}

fn values(text: impl AsRef<[u8]>) -> Value {
    objects(text.as_ref()).unwrap().into_iter().map(|object| object.value).collect()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    objects(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn every_way_to_write_two_objects_reads_the_same() {
    let (a, b) =
        (r#"{"apiVersion": "v1", "kind": "Pod", "a": 1}"#, r#"{"apiVersion": "v1", "kind": "Pod", "a": "😀"}"#);
    let yaml = "apiVersion: v1\nkind: Pod\na: 1\n---\napiVersion: v1\nkind: Pod\na: 😀\n";
    let expected = values(yaml);
    assert_eq!(expected[1], json!({"apiVersion": "v1", "kind": "Pod", "a": "😀"}));
    let texts = [
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        format!("---\n# Source: empty.yaml\n---\n{yaml}...\n---\n"),
        format!("apiVersion: v1\nitems:\n- {a}\n- {b}\nkind: List\n"),
        format!("{{\n\t\"items\": [\n\t\t{a},\n\t\t{{\"items\": [{b}]}}\n\t]\n}}"),
        format!("[{a},{b}]"),
        format!("{a}\n\n{}\n", b.replace('😀', r"\ud83d\ude00")),
        format!("{:#}\n{:#}", expected[0], expected[1]),
        "kind: PodList\napiVersion: v1\nitems: [{a: 1}, {a: 😀}]".to_owned(),
        "apiVersion: v1\nitems: [{a: 1}, {a: 😀}]\nkind: PodList".to_owned(),
        "- &pod {apiVersion: v1, kind: Pod, kind: Pod, a: 1}\n- {a: 😀, <<: [*pod, {kind: Node}]}".to_owned(),
    ];
    for text in texts {
        assert_eq!(values(&text), expected, "{text}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(values(utf16), expected);
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let read = values("a: [1, -2, 0.5, 3.0, 1e3, 0644, 0x1f, 1_000, 09, yes, ~, '1', !!str 2, 500m, 0-5, 1.2.3, -inf]");
    let expected = json!([1, -2, 0.5, 3, 1000, 420, 31, 1000, 9, true, null, "1", "2", "500m", "0-5", "1.2.3", "-inf"]);
    assert_eq!(read[0]["a"], expected);
}

#[test]
fn a_long_line_may_break_inside_a_character() {
    let long = "€".repeat(100_000);
    assert_eq!(values(format!("a: {long}"))[0]["a"], long);
}

#[test]
fn a_field_is_placed_on_its_line() {
    let text = "a: 1\n---\nkind: Pod\nmetadata: {name: web}\nlist:\n- x: 1\n- nvidia: 1\n  nvidia.com/gpu: 2\n";
    let object = objects(text.as_bytes()).unwrap().remove(1);
    for (field, line) in [("list[1].nvidia.com/gpu", 8), ("list[1].missing", 7), ("list", 5), ("listing", 3)] {
        let error = object.locate(&Error::new(field, "bad"));
        assert_eq!(error.to_string(), format!("in:{line}: Pod web: {field}: bad"));
    }
}

#[test]
fn broken_text_is_refused_with_its_line() {
    let cases: [(&[u8], &str); 7] = [
        (b"a: 1\nb: [1\nc: 2", "not valid YAML or JSON"),
        (b"a: 1\nb: 2\na: 3", "in:3: a has another value on line 1"),
        (b"a: 1\nb: {{ .Values.b }}", "in:2: a key must be text"),
        (b"a: 1\n---\nhello", "in:3: expected an object"),
        (b"a: &a [*a]", "in:1: an alias cannot stand for what contains it"),
        (b"a: {<<: 1}", "in:1: << takes a mapping"),
        (b"a: 1\n# caf\xe9\n", "the text is not UTF-8"),
    ];
    for (text, expected) in cases {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let aliases = |copies: usize, levels: usize| {
        let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(copies));
        format!("k0: &k0 x\n{}", (1..levels).map(level).collect::<String>())
    };
    let cases = [
        (aliases(9, 12), "aliases expand past the limit"),
        (aliases(1, 200), "nest past the limit"),
        (format!("a: {}{}", "[".repeat(150), "]".repeat(150)), "nest past the limit"),
        ("- ".repeat(150), "nest past the limit"),
    ];
    for (text, expected) in cases {
        assert!(refusal(&text).contains(expected), "{}", refusal(&text));
    }
    let endless = objects(b"# ".chain(io::repeat(b'x'))).unwrap_err().to_string();
    assert!(endless.contains("the object is larger than the limit"), "{endless}");
}

#[test]
fn a_short_object_that_decodes_to_too_much_is_refused() {
    let maps = |count| format!("[{}]", "{a: {b: 0}},".repeat(count));
    let cases = [
        format!("a: [{}]", "{},".repeat(200_000)),
        format!("a: &a {}\nb: [{}]", maps(1000), "*a,".repeat(200)),
        (0..4).map(|n| format!("- {{kind: A, a: &a{n} {}}}\n", maps(15_000))).collect(),
        format!("{{{}}}", (0..4).map(|n| format!("k{n}: {}, items: [{{}}],", maps(20_000))).collect::<String>()),
    ];
    for text in cases {
        let error = objects(text.as_bytes()).map(drop).unwrap_err().to_string();
        assert!(error.contains("past the limit of 128 MiB once decoded"), "{error}");
    }
}

#[test]
fn items_that_wait_for_their_kind_keep_their_values_and_lines() {
    let item = format!("- z: {}\n  a:\n  - 1\n  - {{b: 0.5}}\n", "x".repeat(1 << 20));
    let read = objects(format!("apiVersion: v1\nitems:\n{}kind: PodList", item.repeat(5)).as_bytes()).unwrap();
    assert_eq!((read.len(), &read[4].value["a"]), (5, &json!([1, {"b": 0.5}])));
    for (field, line) in [("z", 19), ("a[1].b", 22)] {
        assert_eq!(read[4].locate(&Error::new(field, "bad")).to_string(), format!("in:{line}: {field}: bad"));
    }
    assert_eq!(read[4].value["kind"], "Pod");
}
