//! Queries about the server rather than its rows: `pg_catalog`, `information_schema`, `version()`.
//!
//! They run in a context of their own, whose loose rewrites for client tools never touch a query
//! that reads a user's table.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement as Planned;
use datafusion::sql::sqlparser::ast::{ObjectName, visit_relations};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::setup_pg_catalog;
use datafusion_postgres::datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use futures::TryStreamExt;
use panewise_engine::Engine;
use tokio::sync::OnceCell;

use super::encode::Table;
use super::failure::{Failure, code};
use super::information_schema::Listing;
use super::settings::Settings;
use super::substitution::substitute;
use crate::syntax::folded;
use crate::{Description, Error};

pub const DATABASE: &str = "panewise";
const MEMORY_BYTES: usize = 64 << 20;
/// Far more than any client tool sends, and few enough to bound the depth of an expression.
const MAX_TOKENS: usize = 2_000;

pub fn is_mentioned(tokens: &[&Token]) -> bool {
    let mentions = |(position, token): (usize, &&Token)| {
        let Token::Word(word) = token else { return false };
        match word.value.to_lowercase().as_str() {
            "information_schema" | "current_user" | "session_user" | "current_schema"
            | "current_catalog" => true,
            "version" | "current_setting" | "current_database" | "current_schemas" => {
                tokens.get(position + 1) == Some(&&Token::LParen)
            }
            word => word.starts_with("pg_"),
        }
    };
    tokens.len() <= MAX_TOKENS && tokens.iter().enumerate().any(mentions)
}

pub struct Catalog {
    engine: Arc<Engine>,
    /// Built at first use, since most clients never ask.
    context: OnceCell<(SessionContext, PostgresCompatibilityParser)>,
}

impl Catalog {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, context: OnceCell::new() }
    }

    /// `None` if the query is not the catalog's to answer.
    pub async fn plan(&self, sql: &str, settings: &Settings) -> Result<Option<DataFrame>, Failure> {
        let Ok(Some(mut statement)) =
            Parser::parse_sql(&crate::syntax::Grammar, sql).map(|mut all| all.pop())
        else {
            return Ok(None);
        };
        let reads_rows = visit_relations(&statement, |name| {
            if self.is_table(name) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if reads_rows.is_break() {
            return Ok(None);
        }
        let (context, parser) = self.context.get_or_try_init(|| async { self.build() }).await?;
        // The library knows some queries by their exact tokens, and has the search path as empty.
        if !sql.contains("search_path") {
            statement = parser.parse(sql).map_err(Error::from)?.pop().unwrap_or(statement);
            substitute(&mut statement, settings)?;
        } else {
            substitute(&mut statement, settings)?;
            statement = parser.rewrite(statement);
        }
        let plan =
            context.state().statement_to_plan(Planned::Statement(Box::new(statement))).await?;
        let only_queries = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        only_queries.with_allow_statements(false).verify_plan(&plan)?;
        Ok((!scans_a_table(&plan)?).then(|| DataFrame::new(context.state(), plan)))
    }

    fn is_table(&self, name: &ObjectName) -> bool {
        let mut parts = name.0.iter().rev().filter_map(|part| part.as_ident()).map(folded);
        let exists = parts.next().is_some_and(|table| self.engine.table(&table).is_some());
        exists && parts.next().is_none_or(|schema| schema == "public")
    }

    fn build(&self) -> Result<(SessionContext, PostgresCompatibilityParser), Failure> {
        let config = SessionConfig::new().with_default_catalog_and_schema(DATABASE, "public");
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(MEMORY_BYTES, 1.0);
        let runtime = runtime.with_disk_manager_builder(no_disk).build_arc()?;
        let context = SessionContext::new_with_config_rt(config.with_target_partitions(1), runtime);
        if let Some(database) = context.catalog(DATABASE) {
            let engine = || Arc::clone(&self.engine);
            database.register_schema("public", Arc::new(Listing::Public(engine())))?;
            database.register_schema(
                "information_schema",
                Arc::new(Listing::InformationSchema(engine())),
            )?;
        }
        setup_pg_catalog(&context, DATABASE, EmptyContextProvider).map_err(|error| *error)?;
        Ok((context, PostgresCompatibilityParser::new()))
    }
}

/// Tables have no rows here, so one that was created since the statement was checked must not be read.
fn scans_a_table(plan: &LogicalPlan) -> Result<bool, Failure> {
    let mut found = false;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let provider = source_as_provider(&scan.source);
            let is_shell = provider.is_ok_and(|provider| provider.is::<EmptyTable>());
            found |= is_shell && scan.table_name.schema().is_none_or(|schema| schema == "public");
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

pub fn describe(query: &DataFrame) -> Result<Description, Failure> {
    let types = query.logical_plan().get_parameter_types()?;
    let parameters =
        (1..=types.len()).map(|number| types.get(&format!("${number}")).cloned().flatten());
    Ok(Description {
        parameters: parameters.collect(),
        schema: Some(Arc::clone(query.schema().inner())),
    })
}

pub async fn answer(query: DataFrame, parameters: &[ScalarValue]) -> Result<Table, Failure> {
    let mut stream = query.with_param_values(parameters.to_vec())?.execute_stream().await?;
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = stream.try_next().await? {
        bytes += batch.get_array_memory_size();
        if bytes > MEMORY_BYTES {
            return Err(Failure::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                "the catalog's answer is larger than 64 MiB",
            ));
        }
        batches.push(batch);
    }
    Ok(Table { schema: stream.schema(), batches })
}
