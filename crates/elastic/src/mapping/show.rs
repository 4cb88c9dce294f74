//! The replies of `_mapping` and `_field_caps`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{Declaration, Index, Kind, definition_of, fits, is_reserved};

impl Index {
    pub fn mappings(&self) -> Json {
        let Declaration { columns, options } = Declaration::of(&self.table);
        let mut root = Json::from(options);
        for column in columns.iter().filter(|column| !is_reserved(column.name())) {
            let place = column
                .name()
                .split('.')
                .fold(&mut root, |object, name| &mut object["properties"][name]);
            *place = definition_of(column);
        }
        root
    }

    pub fn field_capabilities(indices: &[Arc<Self>], patterns: &[&str]) -> Json {
        let mut found = BTreeMap::<&str, BTreeMap<&str, (Kind, Vec<&str>)>>::new();
        for index in indices {
            for field in index.fields.values() {
                let objects = field
                    .column
                    .match_indices('.')
                    .map(|(end, _)| (&field.column[..end], "object", Kind::Opaque));
                for (name, type_name, kind) in
                    objects.chain([(&*field.name, &*field.type_name, field.kind)])
                {
                    if patterns.iter().any(|pattern| fits(pattern, name)) {
                        let (_, holders) = found
                            .entry(name)
                            .or_default()
                            .entry(type_name)
                            .or_insert((kind, Vec::new()));
                        holders.push(&index.name);
                        holders.dedup();
                    }
                }
            }
        }
        let mut fields = json!({});
        for (name, types) in &found {
            for (type_name, (kind, holders)) in types {
                let (searchable, aggregatable) =
                    (*kind != Kind::Opaque, !matches!(kind, Kind::Opaque | Kind::Text));
                let entry = &mut fields[name][type_name];
                *entry = json!({"type": type_name, "searchable": searchable, "aggregatable": aggregatable});
                if types.len() > 1 {
                    entry["indices"] = json!(holders);
                }
            }
        }
        json!({"indices": Vec::from_iter(indices.iter().map(|index| &index.name)), "fields": fields})
    }
}
