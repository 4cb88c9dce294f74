//! DataFusion, set up for one time zone.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use chrono_tz::Tz;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults as Defaults};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{Analyzer, AnalyzerRule};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;

use crate::clickhouse;
use crate::functions::{self, AggregateForms, Types, Typing};
use crate::query::ForgetConstantKeys;

/// They build one value of any size outside the memory limit, or have no stated error bound.
const WITHHELD: [&str; 5] = [
    "range",
    "generate_series",
    "array_repeat",
    "array_resize",
    "approx_percentile_cont_with_weight",
];

/// It holds no tables, no file formats and no time of day.
pub struct Environment {
    /// Plans for one partition.
    pub serial: SessionState,
    pub parallel: SessionState,
    pub types: Arc<dyn TypePlanner>,
    pub typing: Typing,
}

impl Environment {
    pub fn of(zone: Tz) -> Arc<Self> {
        type Known = HashMap<Tz, Arc<Environment>>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock();
        known.entry(zone).or_insert_with(|| Arc::new(Self::new(zone))).clone()
    }

    fn new(zone: Tz) -> Self {
        let mut config = SessionConfig::new();
        let options = config.options_mut();
        options.execution.time_zone = Some(zone.name().into());
        options.execution.skip_physical_aggregate_schema_check = true;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.map_string_types_to_utf8view = false;

        // Of two functions with one name, the later is kept.
        let mut scalars = Defaults::default_scalar_functions();
        for function in &mut scalars {
            *function = functions::limited(function).unwrap_or_else(|| Arc::clone(function));
        }
        scalars.extend(clickhouse::functions().into_iter().map(Arc::new));
        scalars.extend(functions::scalars(zone).into_iter().map(Arc::new));
        scalars.retain(|function| !WITHHELD.contains(&function.name()));
        let mut aggregates = Defaults::default_aggregate_functions();
        aggregates.extend(functions::aggregates().into_iter().map(Arc::new));
        aggregates.retain(|function| !WITHHELD.contains(&function.name()));

        let typing = Typing { zone };
        let mut rules: Vec<Arc<dyn AnalyzerRule + Send + Sync>> = vec![Arc::new(typing)];
        rules.extend(Analyzer::new().rules);
        let mut planners = Defaults::default_expr_planners();
        planners.insert(0, Arc::new(AggregateForms));
        let mut physical_rules = PhysicalOptimizer::new().rules;
        physical_rules.insert(0, Arc::new(ForgetConstantKeys));

        let mut parallel = SessionStateBuilder::new()
            .with_config(config)
            .with_scalar_functions(scalars)
            .with_aggregate_functions(aggregates)
            .with_window_functions(Defaults::default_window_functions())
            .with_higher_order_functions(Defaults::default_higher_order_functions())
            .with_table_function_list(Defaults::default_table_functions())
            .with_expr_planners(planners)
            .with_analyzer_rules(rules)
            .with_physical_optimizer_rules(physical_rules)
            .build();
        let options = parallel.config_options().clone();
        parallel.execution_props_mut().config_options = Some(options);
        parallel.execution_props_mut().query_execution_start_time = None;
        let mut serial = parallel.clone();
        serial.config_mut().options_mut().execution.target_partitions = 1;
        Self { serial, parallel, types: Arc::new(Types { zone }), typing }
    }

    fn simplifier(&self, schema: &DFSchemaRef) -> ExprSimplifier {
        let context = SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(self.serial.config_options().clone());
        ExprSimplifier::new(context.build())
    }

    pub fn coerce(&self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        self.simplifier(schema).coerce(expr, schema)
    }

    pub fn simplify(&self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        self.simplifier(schema).simplify(expr)
    }

    /// Takes an expression that is coerced and simplified.
    pub fn compile(&self, expr: &Expr, schema: &DFSchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
        let context = PhysicalPlanningContext::default();
        create_physical_expr(expr, schema, self.serial.execution_props(), &context)
    }
}
