//! The JSON Schema of the workload file, for editors.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::Duration;
use crate::workload::{ByteSize, Workload};

impl Workload {
    pub fn json_schema() -> String {
        format!("{:#}\n", schemars::schema_for!(Self).as_value())
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Whole numbers with units (ms, s, m, h, d, w, y), as in 1h30m.",
            "anyOf": [
                {"type": "string", "pattern": r"^\s*(0|([0-9]+\s*[A-Za-z]+\s*)+)\s*$"},
                {"const": 0},
            ],
        })
    }
}

impl JsonSchema for ByteSize {
    fn schema_name() -> Cow<'static, str> {
        "ByteSize".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A number of bytes, or a number with a unit, as in 512MiB or 2GB.",
            "type": ["string", "integer"],
        })
    }
}
