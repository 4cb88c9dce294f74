//! The partial states of a block's aggregates, and how the origin gets its results back from them.

use panewise_model::{Accuracy, Statistic};

use super::block::Block;
use super::call::Function;
use super::split::{Measure, Split, called_names, quoted};
use super::tokens::{self, Flavor};
use super::{Class, Column, Dialect, Zoning, name_parts};
use crate::OriginError;
use crate::tables::{Comparable, Query, Result, Rows, Selection, unsuited};

/// How Panewise merges a column across tiles.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    /// The origin groups by it.
    Key,
    /// An aggregate of a type that only the origin understands. Each different value is kept.
    Opaque,
    Sum,
    Least,
    Greatest,
    /// Finished here, as is the next.
    Quantile(f64),
    Distinct,
}

#[derive(Clone)]
pub struct Partial {
    pub expression: String,
    /// With the type of the value that the remainder gets.
    pub column: Column,
    pub merge: Merge,
}

/// A key or an aggregate, from the table and from partial states.
pub struct Output {
    pub exact: String,
    pub merged: String,
    /// How far the two may differ, as a share.
    pub tolerance: f64,
}

pub struct Plan {
    pub selection: Selection,
    /// The columns that only tiles have.
    pub lifted: Vec<(Partial, Comparable)>,
    pub partials: Vec<Partial>,
    pub keys: Vec<Output>,
    pub measures: Vec<Output>,
    /// The block, before and after its partial states.
    pub head: String,
    pub foot: String,
    pub error_bound: Option<f64>,
}

impl Plan {
    pub async fn new<D: Dialect>(dialect: &D, query: &Query) -> Result<Self> {
        // What the origin refuses now, it will refuse again.
        let describe = async |sql: &str| match dialect.describe(sql).await {
            Err(OriginError::Refused { cause, .. } | OriginError::Unusable(cause)) => {
                Err(unsuited(cause))
            }
            outcome => outcome,
        };
        let Query { selection, text, assumes_utc, lifted } = query;
        let all = tokens::read(text, D::FLAVOR).unwrap_or_default();
        let block = Block::of(&all).ok_or_else(|| unsuited("it cannot be read"))?;
        let schema = dialect.schema(&selection.source).await?;
        let time = name_parts(&selection.source.time, D::FLAVOR)?.concat();
        match schema.columns.get(&time).copied().flatten() {
            None => return Err(unsuited(format!("{time} is no stored timestamp"))),
            Some(zoning) if !schema.is_utc && (*assumes_utc || zoning == Zoning::Local) => {
                return Err(unsuited("its bounds depend on a time zone other than UTC"));
            }
            Some(_) => {}
        }
        let outputs = describe(text).await?;
        if D::FLAVOR == Flavor::ClickHouse && outputs.iter().any(|output| output.name == time) {
            return Err(unsuited(format!("{time} also names a result")));
        }
        let functions = dialect.functions(&called_names(&block)).await?;
        let split = Split::of(&block, &outputs, &schema, &functions, D::FLAVOR)?;
        let names = Vec::from_iter(lifted.iter().map(|name| quoted(name, D::FLAVOR)));
        for text in selection.tests.iter().map(|test| &test.text).chain(&names) {
            let tokens = tokens::read(text, D::FLAVOR);
            split.require_of_a_row(&tokens.ok_or_else(|| unsuited("it cannot be read"))?, None)?;
        }
        let Split { keys, calls, mut edits, .. } = split;

        let mut plan = Self {
            selection: selection.clone(),
            lifted: Vec::new(),
            partials: Vec::new(),
            keys: Vec::new(),
            measures: Vec::new(),
            head: String::new(),
            foot: String::new(),
            error_bound: None,
        };
        let table = block.known_as.name(D::FLAVOR).unwrap_or_default();
        for (name, expression) in lifted.iter().zip(names) {
            // To ClickHouse, `table.name` may be a nested column or a part of a tuple.
            let is_ambiguous = D::FLAVOR == Flavor::ClickHouse
                && (schema.columns.contains_key(&table)
                    || schema.columns.contains_key(&format!("{table}.{name}")));
            let kind = schema.comparable.get(name).filter(|_| !is_ambiguous);
            let kind = *kind.ok_or_else(|| unsuited(format!("only the origin can test {name}")))?;
            let class = if kind == Comparable::Text { Class::Portable } else { Class::Integer };
            let column = Column { name: name.clone(), type_name: String::new(), class };
            plan.lifted.push((Partial { expression, column, merge: Merge::Key }, kind));
        }
        // All types are asked for at once: the keys', then for each call its own and its input's.
        let key_texts = keys.iter().map(|key| tokens::text(key.tokens).to_owned());
        let typed = key_texts
            .clone()
            .chain(calls.iter().flat_map(|(_, it)| [it.text.clone(), typed_input::<D>(it)]));
        let typed =
            Vec::from_iter(typed.enumerate().map(|(at, it)| format!("{it} AS panewise_{at}")));
        let distinct =
            calls.iter().enumerate().filter(|(_, (_, it))| it.function == Function::CountDistinct);
        let grouped = (0..keys.len()).chain(distinct.map(|(at, _)| keys.len() + 2 * at + 1));
        let grouped = group_by(grouped.map(|at| format!("panewise_{at}")));
        let types =
            describe(&format!("SELECT {} {}{grouped}", typed.join(", "), selection.filter)).await?;
        let (key_types, call_types) = types.split_at(keys.len());

        for ((key, exact), typed) in keys.iter().zip(key_texts).zip(key_types) {
            let column = Column { name: key.name.clone(), ..typed.clone() };
            plan.partials.push(Partial { expression: exact.clone(), column, merge: Merge::Key });
            plan.keys.push(Output { exact, merged: key.name.clone(), tolerance: 0.0 });
        }
        for ((place, measure), [result, input]) in calls.into_iter().zip(call_types.as_chunks().0) {
            let output = plan.measure::<D>(&measure, result, input);
            let output =
                output.ok_or_else(|| unsuited(format!("{} cannot be merged", measure.text)))?;
            edits.push((place, output.merged.clone()));
            plan.measures.push(output);
        }
        let has = |is_meant: fn(&Partial) -> bool| plan.partials[keys.len()..].iter().any(is_meant);
        if plan.error_bound.is_some() && has(|it| matches!(it.merge, Merge::Key | Merge::Opaque)) {
            return Err(unsuited("it has estimates beside results that only the origin can merge"));
        }
        if let Some(partial) = plan.partials.iter().find(|it| it.column.class == Class::Other) {
            return Err(unsuited(format!(
                "values of type {} cannot be kept",
                partial.column.type_name
            )));
        }

        let names = group_by(plan.keys.iter().map(|key| key.merged.clone()));
        plan.head = tokens::edited(text, 0..tokens::range(block.from).start, &edits);
        let tail = tokens::edited(text, tokens::range(block.tail), &edits);
        plan.foot = format!("AS {}{names} {tail}", block.known_as.text());
        let trial =
            plan.block::<D>(selection, &Rows::default(), &[panewise_model::Span::ALL], "1 = 1");
        match describe(&trial).await? == outputs {
            true => Ok(plan),
            false => Err(unsuited("its columns would have other names or types")),
        }
    }

    /// Returns the name of its column.
    fn partial(&mut self, expression: String, merge: Merge, like: &Column) -> String {
        let is_same = |known: &&Partial| known.expression == expression && known.merge == merge;
        if let Some(known) = self.partials.iter().find(is_same) {
            return known.column.name.clone();
        }
        let name = format!("panewise_{}", self.partials.len());
        self.partials.push(Partial {
            expression,
            merge,
            column: Column { name: name.clone(), ..like.clone() },
        });
        name
    }

    fn measure<D: Dialect>(
        &mut self,
        measure: &Measure,
        result: &Column,
        input: &Column,
    ) -> Option<Output> {
        let Measure { function, condition, text, .. } = measure;
        let is_number = |column: &Column| {
            matches!(column.class, Class::Integer | Class::Decimal | Class::Double)
        };
        let is_clickhouse = D::FLAVOR == Flavor::ClickHouse;
        let (mut exact, mut tolerance) =
            (text.clone(), if result.class == Class::Double { 1e-9 } else { 0.0 });
        let type_name = &result.type_name;
        let merged = match *function {
            Function::Count => {
                format!(
                    "CAST(coalesce(sum({}), 0) AS {type_name})",
                    self.partial(text.clone(), Merge::Sum, result)
                )
            }
            Function::Sum if is_number(result) => {
                format!(
                    "CAST(sum({}) AS {type_name})",
                    self.partial(text.clone(), Merge::Sum, result)
                )
            }
            // ClickHouse divides a decimal otherwise than it averages one.
            Function::Avg
                if is_number(input) && !(is_clickhouse && input.class == Class::Decimal) =>
            {
                let count = D::aggregate("count", &measure.input, condition.as_deref());
                let type_name = if is_clickhouse { "UInt64" } else { "bigint" }.to_owned();
                let counted = Column { name: String::new(), type_name, class: Class::Integer };
                let sum = self.partial(typed_input::<D>(measure), Merge::Sum, input);
                format!("(sum({sum}) / sum({}))", self.partial(count, Merge::Sum, &counted))
            }
            // Over no rows, ClickHouse's would be a zero that takes part.
            Function::Min | Function::Max if !(is_clickhouse && condition.is_some()) => {
                let (name, merge) = if *function == Function::Min {
                    ("min", Merge::Least)
                } else {
                    ("max", Merge::Greatest)
                };
                let merge = if is_number(result) { merge } else { Merge::Opaque };
                format!("{name}({})", self.partial(text.clone(), merge, result))
            }
            Function::Idempotent(name) => {
                format!("{name}({})", self.partial(text.clone(), Merge::Opaque, result))
            }
            Function::CountDistinct if condition.is_none() => {
                let values = self.partial(measure.input.clone(), Merge::Key, input);
                match text.to_ascii_lowercase().starts_with("count") {
                    true => format!("count(DISTINCT {values})"),
                    false => format!("uniqExact({values})"),
                }
            }
            Function::EstimateDistinct | Function::EstimateQuantile(_) => {
                let (merge, statistic, class) = match *function {
                    Function::EstimateQuantile(share) => {
                        (Merge::Quantile(share), Statistic::Quantile(share.into()), Class::Double)
                    }
                    _ => (Merge::Distinct, Statistic::Distinct, Class::Integer),
                };
                let sketch;
                (sketch, exact) = D::sketch(measure).filter(|_| result.class == class)?;
                tolerance = Accuracy::default_for(statistic).error()?;
                self.error_bound =
                    Some(self.error_bound.map_or(tolerance, |known| known.max(tolerance)));
                format!("any({})", self.partial(sketch, merge, result))
            }
            _ => return None,
        };
        Some(Output { exact, merged, tolerance })
    }
}

/// The partial state whose type is not that of the call itself, if it has one.
fn typed_input<D: Dialect>(measure: &Measure) -> String {
    let Measure { function, input, condition, text } = measure;
    match (function, D::FLAVOR) {
        // The product widens a real to the double that PostgreSQL averages it in.
        (Function::Avg, Flavor::Postgres) => {
            D::aggregate("sum", &format!("({input}) * 1"), condition.as_deref())
        }
        (Function::Avg, Flavor::ClickHouse) => D::aggregate("sum", input, condition.as_deref()),
        (Function::CountDistinct, _) => input.clone(),
        _ => text.clone(),
    }
}

pub fn group_by(names: impl Iterator<Item = String>) -> String {
    let names = Vec::from_iter(names).join(", ");
    if names.is_empty() { names } else { format!(" GROUP BY {names}") }
}
