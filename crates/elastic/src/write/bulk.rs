//! The lines of `_bulk`, and its reply.

use std::time::Instant;

use indexmap::IndexMap;

use super::{Action, Done, IdBuffer, Operation};
use crate::error::{Error, Result};
use crate::object::{Object, only_member, text_of};
use crate::writer::Writer;
use crate::{Elastic, scanner};

/// An action line.
struct Head {
    action: Action,
    /// Its position among the request's indices.
    index: usize,
    id: Option<String>,
}

pub fn lines(body: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', body.as_bytes()).chain([body.len()]);
    ends.map(move |end| body[std::mem::replace(&mut start, end + 1)..end].trim_ascii())
}

impl Elastic {
    /// Nothing is stored if an action line is malformed.
    pub(crate) fn bulk(&self, default_index: &str, body: &str) -> Result<String> {
        let started = Instant::now();
        let (mut indices, mut order) = (IndexMap::<String, Vec<Operation<'_>>>::new(), Vec::new());
        let (mut lines, mut last) = (lines(body).zip(1..), None::<(&str, Head)>);
        while let Some((line, number)) = lines.find(|(line, _)| !line.is_empty()) {
            let malformed = |error| {
                Error::argument(format!("Malformed action/metadata line [{number}]: {error}"))
            };
            let head = match last.take() {
                Some((same, head)) if same == line => head,
                _ => head(line, default_index, &mut indices).map_err(malformed)?,
            };
            let source = if head.action == Action::Delete {
                Some("")
            } else {
                lines.next().map(|(source, _)| source)
            };
            let source =
                source.ok_or_else(|| malformed(Error::argument("its document is missing")))?;
            indices[head.index].push(Operation {
                action: head.action,
                id: head.id.clone(),
                source,
            });
            order.push(head.index);
            last = Some((line, head));
        }
        if order.is_empty() {
            return Err(Error::new(
                400,
                "action_request_validation_exception",
                "Validation Failed: 1: no requests added;",
            ));
        }
        let written =
            Vec::from_iter(indices.iter().map(|(name, operations)| self.write(name, operations)));
        let has_errors = written.iter().any(|written| written.outcomes.iter().any(Result::is_err));

        let mut out = Writer(String::with_capacity(order.len() * 200));
        out.raw("{")
            .key("took")
            .integer(started.elapsed().as_millis())
            .key("errors")
            .json(&has_errors.into())
            .key("items")
            .raw("[");
        let (mut taken, mut buffer) = (vec![0; indices.len()], IdBuffer::default());
        for index in order {
            let (Some((name, operations)), position) = (indices.get_index(index), taken[index])
            else {
                continue;
            };
            taken[index] += 1;
            let (operation, written) = (&operations[position], &written[index]);
            out.item().raw("{\"").raw(operation.action.name()).raw("\":");
            write_outcome(
                name,
                written.id(operation, position, &mut buffer),
                &written.outcomes[position],
                &mut out,
            );
            let status = written.outcomes[position]
                .as_ref()
                .map_or_else(|error| error.status, |done| done.status());
            out.raw(r#","status":"#).integer(status).raw("}}");
        }
        out.raw("]}");
        Ok(out.0)
    }
}

fn head(
    line: &str,
    default_index: &str,
    indices: &mut IndexMap<String, Vec<Operation<'_>>>,
) -> Result<Head> {
    let json = scanner::parse(line)?;
    let (name, body) = only_member("action", &json)?;
    let action = [Action::Index, Action::Create, Action::Update, Action::Delete]
        .into_iter()
        .find(|action| action.name() == name);
    let action = action.ok_or_else(|| {
        Error::argument(format!(
            "expected one of [create, delete, index, update] but found [{name}]"
        ))
    })?;
    // An index has one shard, and no update can conflict.
    let options = Object::of(name, body, "_index _id _type routing retry_on_conflict")?;
    let index =
        Some(options.text("_index")?.unwrap_or(default_index)).filter(|index| !index.is_empty());
    let index = index.ok_or_else(|| options.lacks("_index"))?;
    let id = options.read("_id", text_of)?.map(String::from);
    if id.is_none() && matches!(action, Action::Update | Action::Delete) {
        return Err(options.lacks("_id"));
    }
    let index = indices
        .get_index_of(index)
        .unwrap_or_else(|| indices.insert_full(index.to_owned(), Vec::new()).0);
    Ok(Head { action, index, id })
}

/// Leaves the object open, since an item of `_bulk` also has its status.
pub fn write_outcome(index: &str, id: &str, outcome: &Result<Done>, out: &mut Writer) {
    out.raw(r#"{"_index":"#).text(index).raw(r#","_id":"#).text(id);
    match outcome {
        Ok(done) => {
            out.raw(r#","_version":"#).integer(done.version).raw(r#","result":""#).raw(done.result);
            out.raw(r#"","_shards":{"total":1,"successful":1,"failed":0},"_seq_no":0,"_primary_term":1"#)
        }
        Err(error) => out.key("error").json(&error.cause()),
    };
}
