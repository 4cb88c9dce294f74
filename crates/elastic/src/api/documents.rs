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
        let parameters = call.parameters("refresh op_type retry_on_conflict")?;
        let action = match (verb, parameters.word("op_type", &["index", "create"])?) {
            _ if call.method == "DELETE" => Action::Delete,
            ("_update", _) => Action::Update,
            ("_create", _) | (_, Some("create")) => Action::Create,
            _ => Action::Index,
        };
        let operations =
            [Operation { action, id: id.map(str::to_owned), source: call.body.trim() }];
        let (written, mut out) = (self.write(call.index, &operations), Writer::default());
        let status = written.outcomes[0].clone()?.status();
        write_outcome(
            call.index,
            written.id(&operations[0], 0, &mut IdBuffer::default()),
            &written.outcomes[0],
            &mut out,
        );
        Ok(Reply::new(status, out.0))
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
