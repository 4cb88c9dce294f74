//! From text to a statement that DataFusion plans as it was meant.

mod clauses;
mod grammar;
mod names;
mod quoting;
mod spelling;
mod upkeep;

use datafusion::sql::sqlparser::ast::{
    AlterTable, CreateTable, Insert, ObjectName, ObjectType, Query, Statement,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

pub use clauses::check;
pub use grammar::Grammar;
pub use names::{SUFFIX, folded, name_columns, shown_name};
pub use quoting::{quoted_name, text_literal};
pub use upkeep::{PartitionName, Upkeep, Verb};

use crate::Error;
use crate::write::Revision;

const MOST_BYTES: usize = 64 << 20;
const DEEPEST_NESTING: usize = 100;
/// The parser builds a chain of operators in a loop, but the tree is dropped by recursion.
const LONGEST_CHAIN: usize = 4096;
/// A list of values is cheap to read; any other expression has to be planned.
const MOST_QUERY_EXPRESSIONS: usize = 100_000;

pub enum Command {
    Query(Box<Query>),
    Explain(Box<Query>),
    Insert(Box<Insert>),
    Revise(Box<Revision>),
    Upkeep(Box<Upkeep>),
    Create(Box<CreateTable>),
    Alter(Box<AlterTable>),
    Drop { names: Vec<ObjectName>, if_exists: bool },
}

/// The command, and the number of its last parameter.
pub fn parse(sql: &str) -> Result<(Command, usize), Error> {
    let mut parser = parser(sql)?;
    if let Some(upkeep) = Upkeep::parse(&mut parser)? {
        return Ok((Command::Upkeep(Box::new(upkeep)), 0));
    }
    let [mut statement] = <[Statement; 1]>::try_from(parser.parse_statements()?)
        .map_err(|all| Error::Syntax(format!("expected one statement, found {}", all.len())))?;
    let extent = check(&statement)?;
    if extent.expressions > MOST_QUERY_EXPRESSIONS && !matches!(statement, Statement::Insert(_)) {
        return Err(Error::Limit(format!("a query may have {MOST_QUERY_EXPRESSIONS} expressions")));
    }
    spelling::respell(&mut statement);
    let command = match statement {
        Statement::Query(query) => Command::Query(query),
        Statement::Explain {
            describe_alias: _,
            analyze: false,
            verbose: _,
            query_plan: _,
            estimate: false,
            statement,
            format: None,
            options: None,
        } => match *statement {
            Statement::Query(query) => Command::Explain(query),
            _ => return Err(Error::unsupported("EXPLAIN of anything but a query")),
        },
        Statement::Insert(insert) => Command::Insert(Box::new(insert)),
        Statement::Update(update) => Command::Revise(Box::new(Revision::of_update(update)?)),
        Statement::Delete(delete) => Command::Revise(Box::new(Revision::of_delete(delete)?)),
        Statement::CreateTable(create) => Command::Create(Box::new(create)),
        Statement::AlterTable(alter) => Command::Alter(Box::new(alter)),
        // Even with CASCADE, a table that a materialized view reads is not dropped.
        Statement::Drop {
            object_type: ObjectType::Table,
            if_exists,
            names,
            cascade: _,
            restrict: _,
            purge: _,
            temporary: false,
            table: None,
        } => Command::Drop { names, if_exists },
        other => {
            let text = other.to_string();
            let is_keyword = |word: &&str| word.bytes().all(|byte| byte.is_ascii_uppercase());
            let words: Vec<_> = text.split(' ').take_while(is_keyword).take(3).collect();
            return Err(Error::Unsupported(format!(
                "{} is not supported; the statements are SELECT, EXPLAIN, INSERT, UPDATE, \
                 DELETE, and those that create, change and drop tables and materialized views",
                words.join(" ")
            )));
        }
    };
    Ok((command, extent.parameters.last().map_or(0, |last| last + 1)))
}

fn parser(sql: &str) -> Result<Parser<'static>, Error> {
    if sql.len() > MOST_BYTES {
        return Err(Error::Limit(format!("a statement may have {} MiB", MOST_BYTES >> 20)));
    }
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location();
    let tokens = tokens.map_err(ParserError::from)?;
    check_chains(&tokens)?;
    let parser = Parser::new(&Grammar).with_recursion_limit(DEEPEST_NESTING);
    Ok(parser.with_tokens_with_locations(tokens))
}

/// Counts the tokens since the last comma, over all open brackets, and the set operations.
fn check_chains(tokens: &[TokenWithSpan]) -> Result<(), Error> {
    let (mut chain, mut set_operations) = (0, 0);
    let mut outer = Vec::new();
    for TokenWithSpan { token, span: _ } in tokens {
        match token {
            Token::Whitespace(_) => {}
            Token::LParen | Token::LBracket => outer.push(chain),
            Token::RParen | Token::RBracket => chain = outer.pop().unwrap_or(chain) + 1,
            Token::Comma => chain = outer.last().copied().unwrap_or(0),
            Token::Word(word)
                if matches!(
                    word.keyword,
                    Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS
                ) =>
            {
                set_operations += 1;
            }
            _ => chain += 1,
        }
        if chain > LONGEST_CHAIN || set_operations > clauses::MOST_RELATIONS {
            return Err(Error::Limit("the statement chains too many operators".into()));
        }
    }
    Ok(())
}
