//! Buckets that are each a query: `filter`, `filters`, `missing`, `range` and `date_range`.

use serde_json::{Map, Value as Json};

use super::ranges::ranges;
use super::rows::{Builder, Fault, Output, Row, of_reads};
use super::{Asked, Level, Lowering, Parent, Scope};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::mapping::{Field, Index};
use crate::object::Object;
use crate::query;

pub struct Filters {
    pub type_name: String,
    pub branches: Vec<Branch>,
    /// Whether the buckets are the members of an object.
    pub is_keyed: bool,
}

pub struct Branch {
    pub key: Option<String>,
    /// The bounds of a range, as its bucket shows them.
    pub members: Map<String, Json>,
    pub level: Level,
}

impl<'a> Lowering<'a> {
    pub(super) fn filters(
        &mut self,
        scopes: &[Scope<'a>],
        asked: Asked<'_>,
        parent: Parent,
    ) -> Result<Filters> {
        let (now, mut branches) = (self.now, Vec::new());
        let query = |index: &Index, json: &Json| query::Lowering::new(index, now).query(json);
        let role = match (asked.kind, parent) {
            ("filter" | "missing", Parent::Top) => Parent::Top,
            ("filter" | "missing", _) => Parent::Single,
            _ => Parent::Other,
        };
        let mut add = |lowering: &mut Self, key, members, test: &dyn Fn(&Index) -> Result<Expr>| {
            if scopes.is_empty() {
                test(&lowering.indices[0])?;
            }
            let inner = scopes
                .iter()
                .map(|scope| Ok(scope.narrowed(test(scope.index)?)))
                .filter_map(Result::transpose);
            let level = lowering.level(&inner.collect::<Result<Vec<_>>>()?, asked.inner, role)?;
            branches.push(Branch { key, members, level });
            Ok::<_, Error>(())
        };
        let mut is_keyed = false;
        match asked.kind {
            "filter" => add(self, None, Map::new(), &|index| query(index, asked.body))?,
            "missing" => {
                let subject =
                    self.subject(Object::of(asked.kind, asked.body, "field missing")?, "keyword")?;
                let has = |index: &Index| {
                    index.field(subject.name).map_or(Expr::Constant(false), Field::exists)
                };
                add(self, None, Map::new(), &|index| {
                    Ok(Expr::all([Expr::Constant(subject.missing.is_none()), has(index).negated()]))
                })?;
            }
            "filters" => {
                let options =
                    Object::of(asked.kind, asked.body, "filters other_bucket other_bucket_key")?;
                let listed: Vec<_> = match options.get("filters") {
                    Some(Json::Object(named)) => {
                        named.iter().map(|(key, json)| (Some(key.clone()), json)).collect()
                    }
                    _ => options.list("filters").iter().map(|json| (None, json)).collect(),
                };
                is_keyed = listed
                    .first()
                    .ok_or_else(|| Error::argument("[filters] cannot be empty."))?
                    .0
                    .is_some();
                for (key, json) in &listed {
                    add(self, key.clone(), Map::new(), &|index| query(index, json))?;
                }
                let other = options.text("other_bucket_key")?;
                if options.flag("other_bucket")?.unwrap_or(other.is_some()) {
                    let key = is_keyed.then(|| other.unwrap_or("_other_").to_owned());
                    let none = |index: &Index| {
                        listed
                            .iter()
                            .map(|(_, json)| Ok(query(index, json)?.negated()))
                            .collect::<Result<Vec<_>>>()
                    };
                    add(self, key, Map::new(), &|index| none(index).map(Expr::all))?;
                }
            }
            _ => {
                let options = Object::of(
                    asked.kind,
                    asked.body,
                    "field ranges keyed missing format time_zone",
                )?;
                let subject =
                    self.subject(options, if asked.kind == "range" { "double" } else { "date" })?;
                subject.require_numbers(asked.kind)?;
                is_keyed = options.flag("keyed")? == Some(true);
                for range in ranges(options, &subject, now)? {
                    let (key, members) = range.shown(&subject);
                    add(self, Some(key), members, &|index| Ok(range.test(index, &subject)))?;
                }
            }
        }
        Ok(Filters { type_name: asked.kind.to_owned(), branches, is_keyed })
    }
}

impl Filters {
    pub fn is_single(&self) -> bool {
        matches!(self.type_name.as_str(), "filter" | "missing")
    }

    pub(super) fn build(&self, builder: &mut Builder<'_>, rows: &[Row]) -> Result<Output, Fault> {
        let mut buckets = Vec::with_capacity(self.branches.len());
        for Branch { level, .. } in &self.branches {
            let rows = of_reads(rows, &level.reads);
            let mut bucket = if self.is_single() {
                level.bucket(builder, rows)
            } else {
                builder.bucket(level, rows)
            }?;
            level.run_pipelines(std::slice::from_mut(&mut bucket));
            buckets.push(bucket);
        }
        Ok(Output::Buckets(buckets, 0))
    }
}
