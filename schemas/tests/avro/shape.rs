//! The shape of a Rust type, and the Avro schema that apache-avro expects for it.

use std::collections::HashMap;

#[derive(Default)]
pub struct Shape {
    /// Empty until a sample reaches it, and for a variant without data.
    pub kind: &'static str,
    pub name: &'static str,
    /// A record's fields or an enum's variants.
    pub labels: &'static [&'static str],
    /// One for each label, or the one thing that a container holds.
    pub parts: Vec<Shape>,
}

impl Shape {
    /// A line for each field, so that a change reads well in a diff.
    pub fn to_schema(&self) -> String {
        self.render(0, &mut HashMap::new()) + "\n"
    }

    fn render(&self, depth: usize, defined: &mut HashMap<&'static str, &'static [&'static str]>) -> String {
        let Shape { kind, name, labels, parts } = self;
        let is_union = *kind == "enum" && parts.iter().any(|part| !part.kind.is_empty());
        let name = if *kind == "u64" { "org.apache.avro.rust.u64" } else { name };
        if !name.is_empty()
            && !is_union
            && let Some(earlier) = defined.insert(name, labels)
        {
            assert_eq!(earlier, *labels, "two types are called {name}; give one a #[serde(rename)]");
            return format!("{name:?}");
        }
        let mut inner = |part: &Shape| part.render(depth, defined);
        match *kind {
            "" => panic!("no sample reached some part, or an enum mixes variants with and without data"),
            "u64" => format!(r#"{{"type": "fixed", "name": "{name}", "size": 8}}"#),
            "option" => format!(r#"["null", {}]"#, inner(&parts[0])),
            "array" => format!(r#"{{"type": "array", "items": {}}}"#, inner(&parts[0])),
            "map" => format!(r#"{{"type": "map", "values": {}}}"#, inner(&parts[0])),
            "enum" if is_union => format!("[{}]", parts.iter().map(inner).collect::<Vec<_>>().join(", ")),
            "enum" => format!(r#"{{"type": "enum", "name": "{name}", "symbols": {labels:?}}}"#),
            "record" => {
                let indent = "  ".repeat(depth);
                let field = |(label, part): (&&str, &Shape)| {
                    format!(r#"{indent}  {{"name": "{label}", "type": {}}}"#, part.render(depth + 1, defined))
                };
                let fields = labels.iter().zip(parts).map(field).collect::<Vec<_>>().join(",\n");
                let namespace = if depth == 0 { r#" "namespace": "flakeline","# } else { "" };
                format!(
                    "{{\"type\": \"record\",{namespace} \"name\": \"{name}\", \"fields\": [\n{fields}\n{indent}]}}"
                )
            }
            primitive => format!("{primitive:?}"),
        }
    }
}
