//! Translates a resolved expression, over rows or over groups.

use super::Translator;
use super::aggregate::{Aggregate, Site};
use super::cast::{cast, supertype};
use super::compare::{is_member, is_negated_membership};
use super::function::Function;
use super::select::Surroundings;
use super::source::Scope;
use super::value::{Form, Value};
use crate::Error;
use crate::clickhouse::syntax::{Call, Expr, Query};
use crate::clickhouse::types::Type;

/// What an expression can read.
pub struct Level<'a> {
    pub scope: &'a Scope,
    pub surroundings: &'a Surroundings,
    /// Present above a `GROUP BY`.
    pub groups: Option<Groups>,
}

/// The inner `SELECT` of an aggregating query, which holds nothing but keys and plain aggregates.
#[derive(Default)]
pub struct Groups {
    /// Each key as written, and as the outer `SELECT` reads it.
    keys: Vec<(Expr, Value)>,
    /// The keys, then the aggregates.
    pub columns: Vec<String>,
    pub key_count: usize,
}

impl Groups {
    pub fn add_key(&mut self, expr: Expr, value: Value) {
        let key = value.bucket.as_ref().unwrap_or(&value.text);
        let column = self.column(key.clone());
        self.key_count = self.columns.len();
        let form = if let Form::Condition = value.form { Form::Condition } else { Form::Plain };
        let read = Value::new(value.text.replace(key, &column), value.ty).with_form(form);
        self.keys.push((expr, read));
    }

    fn column(&mut self, sql: String) -> String {
        let known = self.columns.iter().position(|known| *known == sql);
        let at = known.unwrap_or(self.columns.len());
        self.columns.extend(known.is_none().then_some(sql));
        format!("\"#g{at}\"")
    }
}

pub fn aggregates(expr: &Expr) -> bool {
    let is_aggregate = |call: &Call| Aggregate::named(&call.name.to_ascii_lowercase()).is_some();
    matches!(expr, Expr::Call(call) if call.over.is_none() && is_aggregate(call))
        || expr.children().into_iter().any(aggregates)
}

impl Translator<'_> {
    /// A value that may be output, which an interval may not.
    pub(super) fn value(&mut self, expr: &Expr, level: &mut Level<'_>) -> Result<Value, Error> {
        match self.operand(expr, level)? {
            Value { form: Form::Interval(..), .. } => {
                Err(Error::unsupported("an interval by itself"))
            }
            value => Ok(value),
        }
    }

    pub(super) fn values(
        &mut self,
        exprs: &[Expr],
        level: &mut Level<'_>,
    ) -> Result<Vec<Value>, Error> {
        exprs.iter().map(|expr| self.value(expr, level)).collect()
    }

    fn operand(&mut self, expr: &Expr, level: &mut Level<'_>) -> Result<Value, Error> {
        let keys = level.groups.iter().flat_map(|groups| &groups.keys);
        let key = keys.filter(|_| !matches!(expr, Expr::Literal(_))).find(|(key, _)| key == expr);
        let value = match (expr, key) {
            (_, Some((_, value))) => value.clone(),
            (Expr::Literal(literal), _) => Value::literal(literal.clone()),
            (Expr::Column(at), _) if level.groups.is_none() => {
                level.scope.columns[*at].value.clone()
            }
            (Expr::Call(call), _) => self.call(call, level)?,
            (Expr::Subquery(query), _) => {
                let (sql, ty) = self.single_column(query, level)?;
                Value::new(format!("(SELECT \"#0\" FROM {sql})"), ty.kind.or_null(true))
            }
            _ => {
                let name = match expr {
                    Expr::Column(at) => level.scope.columns[*at].name.clone(),
                    other => other.column_name(&|_, _| true),
                };
                let cause =
                    format!("{name} is neither under an aggregate function nor in GROUP BY");
                return Err(Error::Invalid(cause));
            }
        };
        self.spend(1, &value.text)?;
        Ok(value)
    }

    fn single_column(&mut self, query: &Query, level: &Level<'_>) -> Result<(String, Type), Error> {
        let relation = self.query(query, level.surroundings)?;
        let Ok([(_, ty)]) = <[_; 1]>::try_from(relation.columns) else {
            return Err(Error::unsupported("a subquery of several columns inside an expression"));
        };
        Ok((format!("({}) AS {}", relation.sql, self.table_alias()), ty))
    }

    fn call(&mut self, call: &Call, level: &mut Level<'_>) -> Result<Value, Error> {
        let Call { name: written, parameters, arguments, over } = call;
        let name = &written.to_ascii_lowercase();
        if let Some(window) = over {
            return self.window(name, call, window, level);
        }
        if let Some(aggregate) = Aggregate::named(name) {
            let Level { scope, surroundings, groups: Some(groups) } = level else {
                return Err(Error::Invalid(format!("the aggregate {written} is not allowed here")));
            };
            let rows = &mut Level { scope, surroundings, groups: None };
            let (parameters, arguments) =
                (self.values(parameters, rows)?, self.values(arguments, rows)?);
            let (order, has_rows) = (&scope.arrival_order(), groups.key_count > 0);
            let site = Site { place: &mut |sql| groups.column(sql), order, has_rows };
            return aggregate.translate(written, &parameters, &arguments, site);
        }
        if !parameters.is_empty() {
            return Err(Error::unsupported(format!("the aggregate function {written}")));
        }
        if let (Some(negated), [tested, Expr::Subquery(query)]) =
            (is_negated_membership(name), &arguments[..])
        {
            let (tested, (sql, ty)) =
                (self.value(tested, level)?, self.single_column(query, level)?);
            let (kind, zone) = (supertype([tested.kind(), &ty.kind])?, self.settings.zone);
            let member = cast(&Value::new("\"#0\"".into(), ty), &kind, zone)?.text;
            let set = format!("SELECT {member} FROM {sql} WHERE \"#0\" IS NOT NULL");
            let (text, word) =
                (cast(&tested, &kind, zone)?.sql(), if negated { "NOT IN" } else { "IN" });
            return Ok(is_member(&tested, format!("({text} {word} ({set}))")));
        }
        self.reads_whole_seconds |= name == "now";
        let arguments = arguments.iter().map(|argument| self.operand(argument, level));
        let arguments = &arguments.collect::<Result<Vec<_>, _>>()?;
        Function { name, written, arguments, zone: self.settings.zone }.translate()
    }
}
