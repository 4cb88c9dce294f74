//! Types a query by ClickHouse's rules, and writes it out in the default dialect.
//!
//! Every name that is made up starts with `#`, and every column is read through one. Times stay
//! in UTC throughout; the zone in which to show or divide them is part of their type.

mod aggregate;
mod arithmetic;
mod bucket;
mod cast;
mod compare;
mod condition;
mod expression;
mod function;
mod names;
mod pattern;
mod scalar;
mod select;
mod source;
mod time;
mod value;
mod window;

use panewise_engine::{Engine, TableDefinition};

use self::select::Surroundings;
use super::calendar::SECOND;
use super::settings::Settings;
use super::syntax::Query;
use super::types::Type;
use crate::Error;

/// Aliases and common table expressions are written out wherever they are used.
const MAX_NODES: usize = 200_000;
const MAX_SQL_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub enum Catalog<'a> {
    Engine(&'a Engine),
    Listed(&'a [(String, TableDefinition)]),
}

impl Catalog<'_> {
    fn table(self, name: &str) -> Option<TableDefinition> {
        match self {
            Self::Engine(engine) => engine.table(name),
            Self::Listed(tables) => tables.iter().find(|t| t.0 == name).map(|t| t.1.clone()),
        }
    }

    pub fn tables(self) -> Vec<(String, TableDefinition)> {
        match self {
            Self::Engine(engine) => engine.tables(),
            Self::Listed(tables) => tables.to_vec(),
        }
    }
}

pub struct Translated {
    /// It may give more columns than these, to sort by.
    pub sql: String,
    pub columns: Vec<(String, Type)>,
    /// What `now()` must be a multiple of, in microseconds.
    pub clock_tick: i64,
}

struct Translator<'a> {
    catalog: Catalog<'a>,
    settings: &'a Settings,
    tables_named: usize,
    nodes: usize,
    reads_whole_seconds: bool,
}

pub fn translate(
    query: &Query,
    catalog: Catalog<'_>,
    settings: &Settings,
) -> Result<Translated, Error> {
    let mut translator =
        Translator { catalog, settings, tables_named: 0, nodes: 0, reads_whole_seconds: false };
    let relation = translator.query(query, &Surroundings::default())?;
    let clock_tick = if translator.reads_whole_seconds { SECOND } else { 1000 };
    Ok(Translated { sql: relation.sql, columns: relation.columns, clock_tick })
}

impl Translator<'_> {
    fn table_alias(&mut self) -> String {
        self.tables_named += 1;
        format!("\"#t{}\"", self.tables_named)
    }

    /// Counts work, and refuses a query that has grown too large.
    fn spend(&mut self, nodes: usize, sql: &str) -> Result<(), Error> {
        self.nodes += nodes + sql.len() / 1000;
        if self.nodes > MAX_NODES || sql.len() > MAX_SQL_BYTES {
            return Err(Error::Limit(
                "the query is too large once its aliases are expanded".into(),
            ));
        }
        Ok(())
    }
}

fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}
