//! The names that ClickHouse gives to result columns.

use std::fmt;

use super::{ARRAY, Call, Expr, Literal, TUPLE, TableName, Window};
use crate::clickhouse::output::{quote, write_float};

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        match self {
            Self::Null => return f.write_str("NULL"),
            Self::Bool(value) => return value.fmt(f),
            Self::Integer(value) => return value.fmt(f),
            Self::Text(value) => quote(value, &mut text),
            Self::Float(value) => {
                write_float(*value, &mut text);
                if text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') {
                    text.push(b'.');
                }
            }
        }
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => write!(f, "{database}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl Expr {
    /// `needs_table` tells whether a column's bare name would mean another column.
    pub fn column_name(&self, needs_table: &dyn Fn(&TableName, &str) -> bool) -> String {
        let list = |items: &[Self]| {
            items.iter().map(|item| item.column_name(needs_table)).collect::<Vec<_>>().join(", ")
        };
        let Call { name, parameters, arguments, over } = match self {
            Self::Literal(literal) => return literal.to_string(),
            Self::Name(Some(table), name) if needs_table(table, name) => {
                return format!("{}.{name}", table.name);
            }
            Self::Name(_, name) | Self::Alias(_, name) => return name.clone(),
            Self::Column(index) => return format!("_column_{index}"),
            Self::Subquery(_) => return "_subquery_1".to_owned(),
            Self::Call(call) => &**call,
        };
        let call = match name.as_str() {
            TUPLE => format!("({})", list(arguments)),
            ARRAY => format!("[{}]", list(arguments)),
            _ if parameters.is_empty() => format!("{name}({})", list(arguments)),
            _ => format!("{name}({})({})", list(parameters), list(arguments)),
        };
        let Some(Window { partition_by, order_by, frame }) = over else { return call };
        let sorts = order_by.iter().map(|sort| {
            let direction = if sort.descending { "DESC" } else { "ASC" };
            format!("{} {direction}", sort.key.column_name(needs_table))
        });
        let clauses = [
            (!partition_by.is_empty()).then(|| format!("PARTITION BY {}", list(partition_by))),
            (!order_by.is_empty())
                .then(|| format!("ORDER BY {}", Vec::from_iter(sorts).join(", "))),
            frame.clone(),
        ];
        format!("{call} OVER ({})", Vec::from_iter(clauses.into_iter().flatten()).join(" "))
    }
}
