//! One document at a time.

use super::{Call, Reply};
use crate::Elastic;
use crate::error::{Error, Result};
use crate::write::{Action, IdBuffer, Operation, write_outcome};
use crate::writer::Writer;

impl Elastic {
    pub(super) fn write_document(
        &self,
        call: &Call<'_>,
        verb: &str,
        id: Option<&str>,
    ) -> Result<Reply> {
        let keys = match verb {
            _ if call.method == "DELETE" => "refresh",
            "_update" => "refresh retry_on_conflict",
            _ => "refresh op_type",
        };
        let types: &[&str] = if verb == "_create" { &["create"] } else { &["index", "create"] };
        let action = match (verb, call.parameters(keys)?.word("op_type", types)?) {
            _ if call.method == "DELETE" => Action::Delete,
            ("_update", _) => Action::Update,
            ("_create", _) | (_, Some("create")) => Action::Create,
            _ => Action::Index,
        };
        let operations =
            [Operation { action, id: id.map(str::to_owned), source: call.body.trim() }];
        let (written, mut out) = (self.write(call.index, &operations), Writer::default());
        let (done, mut buffer) = (written.outcomes[0].clone()?, IdBuffer::default());
        write_outcome(call.index, written.id(&operations[0], 0, &mut buffer), &Ok(done), &mut out);
        Ok(Reply::new(done.status(), out.0 + "}"))
    }

    pub(super) fn get_document(&self, call: &Call<'_>, id: &str) -> Result<Reply> {
        call.parameters("refresh realtime preference")?;
        let index = self.catalog.get(call.index).ok_or_else(|| Error::no_index(call.index))?;
        let document = self.look_up(&index, &[id])?.remove(id).unwrap_or_default();
        let mut out = Writer::default();
        out.raw("{")
            .key("_index")
            .text(call.index)
            .key("_id")
            .text(id)
            .key("found")
            .json(&document.source.is_some().into());
        if let Some(source) = &document.source {
            out.key("_version")
                .integer(document.version)
                .raw(r#","_seq_no":0,"_primary_term":1"#)
                .key("_source")
                .raw(source);
        }
        Ok(Reply::new(if document.source.is_some() { 200 } else { 404 }, out.0 + "}"))
    }
}
