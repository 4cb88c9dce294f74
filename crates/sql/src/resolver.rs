//! Resolves the names in a statement: tables, functions and types. No name leads to a file.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::catalog::{MemTable, TableFunctionArgs};
use datafusion::common::{
    DFSchema, DFSchemaRef, DataFusionError, Result, TableReference, plan_err,
};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource,
    WindowUDF, cast,
};
use datafusion::sql::planner::{PlannerContext, SqlToRel, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast;
use panewise_model::Timestamp;

use crate::bindings::Bindings;
use crate::catalog::{Catalog, is_in_default_schema};
use crate::environment::Environment;
use crate::materialize::status;
use crate::{Dialect, Error, Session};

pub static NO_COLUMNS: LazyLock<DFSchemaRef> = LazyLock::new(|| Arc::new(DFSchema::empty()));

pub struct Resolver<'a> {
    pub environment: Arc<Environment>,
    pub catalog: &'a Catalog,
    pub bindings: Bindings,
    reusable: Cell<bool>,
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a Catalog, bindings: Bindings) -> Self {
        let environment = Environment::of(bindings.session.time_zone);
        Self { environment, catalog, bindings, reusable: Cell::new(true) }
    }

    /// For planning outside any request: there are no parameters, and `now()` is arbitrary.
    pub fn without_request(catalog: &'a Catalog, time_zone: Tz) -> Self {
        let session = Session { time_zone, ..Session::new(Dialect::Postgres, Timestamp::EPOCH) };
        Self::new(catalog, Bindings::without_parameters(session))
    }

    /// Whether all that it has planned holds for other requests too.
    pub fn is_reusable(&self) -> bool {
        self.reusable.get()
    }

    pub fn planner(&self) -> SqlToRel<'_, Self> {
        SqlToRel::new(self)
    }

    fn context(&self) -> PlannerContext {
        PlannerContext::new().with_prepare_param_data_types(self.bindings.fields())
    }

    /// Parameters stay placeholders, with the types of their values.
    pub fn plan(&self, query: ast::Query) -> Result<LogicalPlan> {
        let statement = ast::Statement::Query(Box::new(query));
        self.planner().sql_statement_to_plan_with_context(statement, &mut self.context())
    }

    /// Plans and simplifies an expression without columns; to a literal, unless it is volatile.
    pub fn constant(&self, expr: ast::Expr) -> Result<Expr> {
        let expr = self.typed_constant(expr)?;
        self.environment.simplify(expr, &NO_COLUMNS)
    }

    pub fn typed_constant(&self, expr: ast::Expr) -> Result<Expr> {
        self.coerce(self.planner().sql_to_expr(expr, &NO_COLUMNS, &mut PlannerContext::new())?)
    }

    fn coerce(&self, constant: Expr) -> Result<Expr> {
        let expr = self.environment.typing.apply(self.bindings.bind(constant)?, &NO_COLUMNS)?;
        self.environment.coerce(expr, &NO_COLUMNS)
    }

    /// The name of a table that is to be created or changed.
    pub fn table_name(&self, name: ast::ObjectName) -> Result<String, Error> {
        let name = object_name_to_table_reference(name, true)?;
        if !is_in_default_schema(&name) {
            return Err(Error::Invalid(format!("{name} is outside public, the only schema")));
        }
        Ok(name.table().to_owned())
    }

    /// The name and columns of a table whose rows are to be changed.
    pub fn existing_table(&self, name: ast::ObjectName) -> Result<(String, SchemaRef), Error> {
        let name = self.table_name(name)?;
        match self.catalog.get(&TableReference::bare(&*name)) {
            Some(table) => Ok((name, table.definition.schema.clone())),
            None => Err(Error::UnknownTable(name)),
        }
    }
}

impl ContextProvider for Resolver<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let unknown = || DataFusionError::External(Box::new(Error::UnknownTable(name.to_string())));
        if let (Some(status::SCHEMA), Some(engine)) = (name.schema(), &self.catalog.engine) {
            self.reusable.set(false);
            let rows = status::table(engine, name.table()).ok_or_else(unknown)??;
            return Ok(provider_as_source(Arc::new(MemTable::try_new(
                rows.schema(),
                vec![vec![rows]],
            )?)));
        }
        self.catalog.get(&name).ok_or_else(unknown)?.source(self.bindings.session.time_zone)
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> Result<Arc<dyn TableSource>> {
        let state = &self.environment.serial;
        let Some(function) = state.table_functions().get(name) else {
            return plan_err!("there is no table function {name}");
        };
        // Its arguments are fixed here, and now() may be among them.
        self.reusable.set(false);
        let fixed = |arg| {
            let arg = self.coerce(arg)?;
            let arg = match arg.get_type(&*NO_COLUMNS)? {
                DataType::Timestamp(_, zone) => {
                    cast(arg, DataType::Timestamp(TimeUnit::Nanosecond, zone))
                }
                _ => arg,
            };
            self.environment.simplify(arg, &NO_COLUMNS)
        };
        let args = args.into_iter().map(fixed).collect::<Result<Vec<_>>>()?;
        let table = function.create_table_provider_with_args(TableFunctionArgs::new(&args, state));
        table.map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.environment.serial.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(self.environment.types.clone())
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.environment.serial.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.environment.serial.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.environment.serial.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.environment.serial.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.environment.serial.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.environment.serial.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.environment.serial.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.environment.serial.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.environment.serial.window_functions().keys().cloned().collect()
    }
}
