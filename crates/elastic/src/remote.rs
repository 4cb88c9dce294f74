//! Searches over an index that lies elsewhere: their leaves in its terms, and replies from its rows.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, Float64Array, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use panewise_engine::{Route, TableAnswer};
use panewise_model::{Aggregation, Key, Keys, Statistic, Timestamp};
use serde_json::{Value as Json, json};

use crate::aggs::Fault;
use crate::catalog::Target;
use crate::error::{Error, Result};
use crate::expr::{self, Expr, Function};
use crate::mapping::{self, Declaration, Index, Kind};
use crate::search::{Fallbacks, Lowered, Search};
use crate::value::Value;
use crate::{MOST_BUCKETS, Reply};

pub struct Remote([Arc<Index>; 1]);

/// The documents in one bucket of each grouping, for which all the flags hold.
pub struct RemoteLeaf {
    /// Each is the type of an aggregation, and its body.
    pub groupings: Vec<(&'static str, Json)>,
    pub flags: Vec<String>,
    /// The first counts documents, and so has no field.
    pub measures: Vec<(Statistic, Option<String>)>,
    key_types: Vec<DataType>,
}

/// One of a leaf's groups: its keys as numbers or texts, and its measures.
pub type RemoteRow<'a> = (Vec<&'a str>, Vec<Option<f64>>);

impl Remote {
    /// Takes each field's full name and its definition.
    pub fn new(fields: &[(String, Json)]) -> Self {
        let columns = fields.iter().map(|(name, definition)| mapping::column(name, definition));
        let mut table =
            Declaration { columns: columns.collect(), ..Declaration::default() }.table();
        table.time_column = None;
        Self([Arc::new(Index::new("remote", table))])
    }

    fn lower<'a>(&'a self, body: &'a Json, now: Timestamp) -> Result<(Search<'a>, Lowered<'a>)> {
        let search = Search::new(Target::new("remote"), body, now);
        Ok((search, search.lower(&self.0, Fallbacks::REMOTE, MOST_BUCKETS)?))
    }

    /// The body's only tests must be that boolean fields, the flags, are true.
    pub fn leaves(&self, body: &Json) -> Result<Vec<RemoteLeaf>> {
        let (_, lowered) = self.lower(body, Timestamp::EPOCH)?;
        let leaves = lowered.leaves().map(|leaf| self.leaf(leaf)).collect::<Option<_>>();
        leaves.ok_or_else(|| Error::unsupported("pushing this aggregation down"))
    }

    fn leaf(&self, leaf: &Aggregation) -> Option<RemoteLeaf> {
        let Keys::By(keys) = &leaf.keys else { return None };
        let (groupings, key_types) =
            keys.iter().map(|key| self.grouping(key)).collect::<Option<_>>()?;
        let measures = leaf.measures.iter().map(|measure| match &measure.input {
            None => Some((measure.statistic, None)),
            Some(input) => {
                Some((measure.statistic, Some(field_of(&self.expression(input)?)?.to_owned())))
            }
        });
        let flags = leaf.filter.predicates().flat_map(|test| test.keys()).map(Key::to_string);
        Some(RemoteLeaf {
            groupings,
            flags: flags.collect(),
            measures: measures.collect::<Option<_>>()?,
            key_types,
        })
    }

    fn expression(&self, key: &Key) -> Option<Expr> {
        let column = self.0[0].field(key.as_str()).map(|field| Expr::Column(field.column.clone()));
        column.or_else(|| expr::parse(key.as_str()))
    }

    fn grouping(&self, key: &Key) -> Option<((&'static str, Json), DataType)> {
        let (function, arguments) = match self.expression(key)? {
            Expr::Call(function, arguments) => (function, arguments),
            column => (Function::Value, vec![column]),
        };
        let field = field_of(arguments.first()?)?;
        let literal = |argument: &Expr| match argument {
            Expr::Literal(Value::Text(text)) => Some(json!(**text)),
            Expr::Literal(Value::Float(float)) => Some(json!(float)),
            Expr::Literal(Value::Integer(integer)) => Some(json!(i64::try_from(*integer).ok()?)),
            _ => None,
        };
        Some(
            match (function, &arguments[1..].iter().map(literal).collect::<Option<Vec<_>>>()?[..]) {
                (Function::Value, []) => {
                    let data_type = match self.0[0].field(field)?.kind {
                        Kind::Date | Kind::Boolean => DataType::Int64,
                        kind => kind.data_type(),
                    };
                    (("terms", json!({"field": field})), data_type)
                }
                (Function::Floor, [interval, offset]) => (
                    ("histogram", json!({"field": field, "interval": interval, "offset": offset})),
                    DataType::Float64,
                ),
                (Function::Round, [interval, zone, offset]) => {
                    let kind = if interval.as_str()?.ends_with("ms") {
                        "fixed_interval"
                    } else {
                        "calendar_interval"
                    };
                    let body = json!({"field": field, kind: interval, "time_zone": zone, "offset": offset});
                    (("date_histogram", body), DataType::Int64)
                }
                _ => return None,
            },
        )
    }

    /// Takes the leaves of a body that differs from this one at most in its histograms' bounds.
    pub fn reply(
        &self,
        body: &Json,
        now: Timestamp,
        leaves: &[RemoteLeaf],
        rows: &[Vec<RemoteRow<'_>>],
    ) -> Result<String> {
        let (started, (search, lowered)) = (Instant::now(), self.lower(body, now)?);
        let answers =
            leaves.iter().zip(rows).map(|(leaf, rows)| Ok((leaf.answer(rows)?, Route::Summary)));
        let answers = answers.collect::<Result<Vec<_>>>()?;
        match lowered.answer(
            &search,
            &(answers.iter().collect(), Vec::new()),
            MOST_BUCKETS,
            started,
        ) {
            Ok(found) => Ok(Reply::from(found).body),
            Err(Fault::Failed(error) | Fault::TooLarge(error)) => Err(error),
            Err(Fault::NeedsValues) => Err(Error::unsupported("merging estimates")),
        }
    }
}

fn field_of(value: &Expr) -> Option<&str> {
    match value {
        Expr::Column(name) => Some(name),
        Expr::Call(Function::Value, arguments) if arguments.len() == 1 => field_of(&arguments[0]),
        _ => None,
    }
}

impl RemoteLeaf {
    fn answer(&self, rows: &[RemoteRow<'_>]) -> Result<TableAnswer> {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let keys = self.key_types.iter().enumerate().map(|(at, data_type)| {
            let texts = StringArray::from_iter_values(rows.iter().map(|(keys, _)| keys[at]));
            cast_with_options(&texts, data_type, &strictly)
        });
        let measures = (0..self.measures.len()).map(|at| {
            Arc::new(Float64Array::from_iter(rows.iter().map(|(_, measures)| measures[at])))
                as ArrayRef
        });
        Ok(TableAnswer {
            keys: keys.collect::<Result<_, _>>()?,
            buckets: None,
            measures: measures.collect(),
            rows: rows.len(),
            approximate: false,
        })
    }
}
