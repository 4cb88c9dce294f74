//! The statements about materialized views and partitions, which the parser lacks in these forms.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident, ObjectName, SqlOption};
use datafusion::sql::sqlparser::keywords::Keyword::{
    ADD, ALTER, AS, CASCADE, CREATE, DROP, EXISTS, IF, MATERIALIZED, NOT, PARTITION, RESTRICT,
    TABLE, VIEW, WITH,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::check;
use crate::Error;

pub struct Upkeep {
    /// Of the materialized view, or of the partition's table.
    pub name: ObjectName,
    pub verb: Verb,
    /// With `IF EXISTS` or `IF NOT EXISTS`.
    pub is_lenient: bool,
}

pub enum Verb {
    CreateView { options: Vec<SqlOption>, query: String },
    DropView,
    Refresh { is_complete: bool },
    AddPartition(PartitionName),
    DropPartition(PartitionName),
}

/// `'eu'`, `('eu')` or `(region = 'eu')`.
pub struct PartitionName {
    pub column: Option<Ident>,
    pub value: Box<Expr>,
}

impl Upkeep {
    pub fn tag(&self) -> &'static str {
        match self.verb {
            Verb::CreateView { .. } => "CREATE MATERIALIZED VIEW",
            Verb::DropView => "DROP MATERIALIZED VIEW",
            Verb::Refresh { .. } => "REFRESH MATERIALIZED VIEW",
            Verb::AddPartition(_) | Verb::DropPartition(_) => "ALTER TABLE",
        }
    }

    /// Reads nothing if it is another statement.
    pub fn parse(parser: &mut Parser<'_>) -> Result<Option<Self>, Error> {
        let (name, verb, is_lenient) = if parser.parse_keywords(&[CREATE, MATERIALIZED, VIEW]) {
            let is_lenient = parser.parse_keywords(&[IF, NOT, EXISTS]);
            let (name, options) = (parser.parse_object_name(false)?, parser.parse_options(WITH)?);
            parser.expect_keyword_is(AS)?;
            let query = parser.parse_query()?;
            check(&query)?;
            (name, Verb::CreateView { options, query: query.to_string() }, is_lenient)
        } else if parser.parse_keywords(&[DROP, MATERIALIZED, VIEW]) {
            let is_lenient = parser.parse_keywords(&[IF, EXISTS]);
            let name = parser.parse_object_name(false)?;
            // Nothing can depend on it.
            let _ = parser.parse_one_of_keywords(&[CASCADE, RESTRICT]);
            (name, Verb::DropView, is_lenient)
        } else if take_word(parser, "refresh") {
            parser.expect_keywords(&[MATERIALIZED, VIEW])?;
            // No refresh holds up readers.
            take_word(parser, "concurrently");
            let name = parser.parse_object_name(false)?;
            let is_complete = !take_word(parser, "incremental") && take_word(parser, "complete");
            (name, Verb::Refresh { is_complete }, false)
        } else if let Some((table, adds)) = partition_clause(parser)? {
            let condition = if adds { &[IF, NOT, EXISTS][..] } else { &[IF, EXISTS][..] };
            let is_lenient = parser.parse_keywords(condition);
            let name = PartitionName::of(parser.parse_expr()?);
            check(&name.value)?;
            (
                table,
                if adds { Verb::AddPartition(name) } else { Verb::DropPartition(name) },
                is_lenient,
            )
        } else {
            return Ok(None);
        };
        while parser.consume_token(&Token::SemiColon) {}
        parser.expect_token(&Token::EOF)?;
        Ok(Some(Self { name, verb, is_lenient }))
    }
}

fn take_word(parser: &mut Parser<'_>, wanted: &str) -> bool {
    let is_next = matches!(&parser.peek_token_ref().token,
        Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted));
    if is_next {
        parser.advance_token();
    }
    is_next
}

/// The table, and whether the partition is added.
fn partition_clause(parser: &mut Parser<'_>) -> Result<Option<(ObjectName, bool)>, Error> {
    if !parser.peek_keyword(ALTER) {
        return Ok(None);
    }
    Ok(parser.maybe_parse(|parser| {
        parser.expect_keywords(&[ALTER, TABLE])?;
        let table = parser.parse_object_name(false)?;
        let adds = parser.expect_one_of_keywords(&[ADD, DROP])? == ADD;
        parser.expect_keyword_is(PARTITION).map(|()| (table, adds))
    })?)
}

impl PartitionName {
    fn of(written: Expr) -> Self {
        if let Expr::Nested(inner) = written {
            return Self::of(*inner);
        }
        if let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = &written
            && let Expr::Identifier(column) = &**left
        {
            return Self { column: Some(column.clone()), value: right.clone() };
        }
        Self { column: None, value: Box::new(written) }
    }
}
