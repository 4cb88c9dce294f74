//! What a hit shows of its document.

use arrow::array::{Array, AsArray, RecordBatch};
use serde_json::{Map, Value as Json};

use super::each_value;
use crate::aggs::{Format, Scope};
use crate::error::{Error, Result};
use crate::expr::{Expr, Function, Op};
use crate::mapping::{Field, ID, Index, Kind, SOURCE, fits};
use crate::object::{Object, members, strings_of};
use crate::value::Value;
use crate::writer::Writer;
use crate::{prune, scanner};

pub struct Shown<'a> {
    /// The patterns to include and to exclude. `None` for no source at all.
    source: Option<[Vec<&'a str>; 2]>,
    /// Each pattern, with the object that may have its `format`.
    fields: Vec<(&'a str, Option<Object<'a>>)>,
    highlight: Option<Highlight<'a>>,
}

struct Highlight<'a> {
    patterns: &'a Map<String, Json>,
    tags: [&'a str; 2],
}

impl<'a> Shown<'a> {
    pub fn of(search: Object<'a>) -> Result<Self> {
        search
            .get("script_fields")
            .map(|json| Object::of("script_fields", json, ""))
            .transpose()?;
        let source = match search.get("_source") {
            None | Some(Json::Bool(true)) => Some(Default::default()),
            Some(Json::Bool(false)) => None,
            Some(json @ Json::Object(_)) => {
                let lists = Object::of("_source", json, "includes excludes")?;
                Some(
                    [lists.read("includes", strings_of)?, lists.read("excludes", strings_of)?]
                        .map(Option::unwrap_or_default),
                )
            }
            Some(_) => Some([search.read("_source", strings_of)?.unwrap_or_default(), Vec::new()]),
        };
        let field = |json: &'a Json| match json.as_str() {
            Some(pattern) => Ok((pattern, None)),
            None => {
                let options = Object::of("fields", json, "field format")?;
                Ok((options.required_text("field")?, Some(options)))
            }
        };
        let fields = ["docvalue_fields", "fields"].into_iter().flat_map(|key| search.list(key));
        let highlight = |json| {
            // A keyword is one fragment of whatever size.
            let options = Object::of("highlight", json, "fields pre_tags post_tags fragment_size")?;
            let tag = |key, default| {
                Ok::<_, Error>(
                    options
                        .read(key, |json| strings_of(json)?.first().copied())?
                        .unwrap_or(default),
                )
            };
            let patterns = members("fields", options.required("fields")?)?;
            patterns.iter().try_for_each(|(name, json)| Object::of(name, json, "").map(drop))?;
            Ok::<_, Error>(Highlight {
                patterns,
                tags: [tag("pre_tags", "<em>")?, tag("post_tags", "</em>")?],
            })
        };
        Ok(Self {
            source,
            fields: fields.map(field).collect::<Result<_>>()?,
            highlight: search.get("highlight").map(highlight).transpose()?,
        })
    }

    /// Takes one row with all columns.
    pub fn write(
        &self,
        scope: &Scope<'_>,
        row: &RecordBatch,
        score: &str,
        out: &mut Writer,
    ) -> Result<()> {
        let index = scope.index;
        let text = |name| {
            row.column_by_name(name)?
                .as_string_opt::<i32>()
                .filter(|array| array.is_valid(0))
                .map(|array| array.value(0))
        };
        out.key("_index")
            .text(&index.name)
            .key("_id")
            .text(text(ID).unwrap_or_default())
            .key("_score")
            .raw(score);
        if let Some([included, excluded]) = &self.source {
            let source = text(SOURCE)
                .filter(|_| index.has_documents())
                .map_or_else(|| source_of(index, row), |source| Ok(source.to_owned()))?;
            if included.is_empty() && excluded.is_empty() {
                out.key("_source").raw(&source);
            } else {
                let mut source = scanner::parse(&source)?;
                prune::filter_source(&mut source, included, excluded);
                out.key("_source").json(&source);
            }
        }
        let (mut fields, mut highlights) = (Writer("{".to_owned()), Writer("{".to_owned()));
        for field in
            index.fields.values().filter(|field| !matches!(field.kind, Kind::Range | Kind::Opaque))
        {
            if let Some((_, options)) =
                self.fields.iter().rfind(|(pattern, _)| fits(pattern, &field.name))
            {
                let format = options.map_or_else(
                    || Ok(Format::plain(field)),
                    |options| Format::of(field, options),
                )?;
                write_list(&field.name, &values(field, row)?, &format, &mut fields);
            }
            if let Some(highlight) = self.highlight.as_ref().filter(|_| field.kind == Kind::Keyword)
            {
                write_list(
                    &field.name,
                    &highlight.fragments(field, &scope.tests, row)?,
                    &Format::Raw,
                    &mut highlights,
                );
            }
        }
        for (name, object) in [("fields", fields), ("highlight", highlights)]
            .iter()
            .filter(|(_, object)| object.0 != "{")
        {
            out.key(name).raw(&object.0).raw("}");
        }
        Ok(())
    }
}

fn values(field: &Field, row: &RecordBatch) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    each_value(field, row, |_, value| values.push(value)).map(|()| values)
}

fn write_list(name: &str, values: &[Value], format: &Format, out: &mut Writer) {
    if !values.is_empty() {
        out.key(name).raw("[");
        values.iter().for_each(|value| format.write(value, out.item()));
        out.raw("]");
    }
}

/// For a row that SQL stored.
fn source_of(index: &Index, row: &RecordBatch) -> Result<String> {
    let mut out = Writer("{".to_owned());
    for field in index.fields.values().filter(|field| field.name == field.column) {
        match values(field, row)?.as_slice() {
            [only] => Format::plain(field).write(only, out.key(&field.name)),
            values => write_list(&field.name, values, &Format::plain(field), &mut out),
        }
    }
    Ok(out.0 + "}")
}

impl Highlight<'_> {
    /// The values that a term or a pattern of the query matched, each marked whole.
    fn fragments(&self, field: &Field, tests: &[Expr], row: &RecordBatch) -> Result<Vec<Value>> {
        let mut terms = Vec::new();
        tests.iter().for_each(|test| terms_of(test, &field.column, &mut terms));
        let is_wanted =
            !terms.is_empty() && self.patterns.keys().any(|pattern| fits(pattern, &field.name));
        let Some(program) = is_wanted.then(|| Expr::any(terms).compile()).flatten() else {
            return Ok(Vec::new());
        };
        let values = values(field, row)?;
        let array =
            panewise_engine::to_array(values.iter().map(Value::borrowed), &field.kind.data_type())?;
        let matched =
            Expr::passing(&program, &RecordBatch::try_from_iter([(&field.column, array)])?)?;
        let [before, after] = self.tags;
        Ok(matched
            .set_indices()
            .map(|at| {
                Value::Text(format!("{before}{}{after}", Format::Raw.text(&values[at])).into())
            })
            .collect())
    }
}

fn terms_of(test: &Expr, column: &str, terms: &mut Vec<Expr>) {
    match test {
        Expr::All(parts)
        | Expr::Any(parts)
        | Expr::Call(Function::Any | Function::AtLeast, parts) => {
            parts.iter().for_each(|part| terms_of(part, column, terms));
        }
        Expr::Compare(_, Op::Equal, _)
        | Expr::In(..)
        | Expr::StartsWith(..)
        | Expr::Call(Function::Matches, _)
            if test.columns().contains(column) =>
        {
            terms.push(test.clone());
        }
        _ => {}
    }
}
