//! The tests of a `WHERE` clause that a dashboard's variable may have written.

use super::block::Block;
use super::tokens::{self, Flavor, Kind, Token, Tokens};
use crate::tables::{Literal, Test};

/// Unless they are quoted or follow a table's name, these are values, whatever columns it has.
const POSTGRES_VALUES: &str = "true false null user current_user session_user system_user \
    current_role current_catalog current_schema current_date current_time current_timestamp \
    localtime localtimestamp";
const CLICKHOUSE_VALUES: &str = "true false null inf infinity nan";

/// `column = literal`, or `column IN (literal, …)`.
pub fn read<'t>(block: &Block<'t>, test: Tokens<'t>, flavor: Flavor) -> Option<Test> {
    let no_columns = if flavor == Flavor::Postgres { POSTGRES_VALUES } else { CLICKHOUSE_VALUES };
    let (column, rest) = block.column(test, flavor).filter(|_| !test[0].is(no_columns))?;
    let values = match rest {
        [operator, value] if operator.is("=") => vec![literal(value)?],
        [operator, list] if operator.is("in") && list.kind == Kind::Round => {
            let items = list.inner.split(|token| token.is(","));
            let values = items.map(|item| if let [value] = item { literal(value) } else { None });
            values.collect::<Option<_>>()?
        }
        _ => return None,
    };
    Some(Test { column: column.name(flavor)?, values, text: tokens::text(test).to_owned() })
}

/// What Grafana puts in place of a test when all values are picked.
pub fn is_always_true(test: Tokens<'_>) -> bool {
    matches!(test, [one, operator, other] if operator.is("=") && one.text() == "1" && other.text() == "1")
}

fn literal(token: &Token<'_>) -> Option<Literal> {
    match token.kind {
        Kind::Number => Some(Literal { content: token.text().to_owned(), is_quoted: false }),
        Kind::Text if !token.text().contains('\\') => {
            Some(Literal { content: token.content().replace("''", "'"), is_quoted: true })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use panewise_model::Timestamp;

    use super::super::block::find;
    use super::*;

    #[test]
    fn a_keyword_is_not_the_column_of_its_name() {
        let columns = |flavor| {
            let sql = "SELECT count(*) FROM t WHERE ts >= '2024-01-01 00:00:00' AND USER = 'a' \
                AND t.user = 'b' AND \"user\" IN ('c') AND nan = 1 AND true = 1";
            let found = find(sql, flavor, Timestamp::from_secs(1_800_000_000)).remove(0);
            Vec::from_iter(found.asked.query.selection.tests.into_iter().map(|test| test.column))
        };
        assert_eq!(columns(Flavor::Postgres), ["user", "user", "nan"]);
        assert_eq!(columns(Flavor::ClickHouse), ["USER", "user", "user"]);
    }
}
