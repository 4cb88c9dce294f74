//! Finds the cheapest sound way to keep a query's result current.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, JoinType, LogicalPlan, Volatility};
use panewise_engine::{Cadence, Method, Partitioning, TableDefinition};
use panewise_model::{
    Aggregation, Bound, Closed, Duration, Key, Keys, Layout, Measure, State, View,
};

use crate::Error;
use crate::catalog::Table;
use crate::query::{Prepared, Way};
use crate::resolver::Resolver;

const DAY: Duration = Duration::from_mins(1440);

pub struct Shape {
    pub sources: Vec<String>,
    pub method: Method,
    /// The column of the result that has the first source's partitions, and what those are.
    pub partition: Option<(usize, Partitioning)>,
    /// The column of a `Rows` result that copies the time column.
    pub time: Option<usize>,
    pub is_volatile: bool,
}

impl Shape {
    pub fn of(
        prepared: &Prepared,
        resolver: &Resolver<'_>,
        cadence: Cadence,
    ) -> Result<Self, Error> {
        let (mut scans, mut is_volatile) = (Vec::new(), !resolver.is_reusable());
        let plan = &prepared.plan;
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                scans.extend(Table::scanned_by(scan));
            }
            node.apply_expressions(|expr| {
                is_volatile |= expr.exists(|part| Ok(varies(part)))?;
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let names: BTreeSet<_> = scans.iter().map(|table| table.name.clone()).collect();
        let mut sources = Vec::from_iter(names);

        let partitioned = |column: usize| {
            let (table, origin) = origin(plan, column)?;
            let is_read_once = scans.iter().filter(|scan| scan.name == table.name).count() == 1;
            (is_read_once && !is_volatile && table.definition.partition_column() == Some(origin))
                .then_some((column, table))
        };
        let partition = (0..plan.schema().fields().len()).find_map(partitioned);
        if let Some((_, table)) = &partition {
            sources.sort_by_key(|source| *source != table.name);
        }
        let partition = partition.map(|(at, table)| (at, table.definition.changes.partitioning));

        let views = match scans.first().filter(|_| sources.len() == 1) {
            Some(table) => views(prepared, resolver, &table.definition, cadence)?,
            None => None,
        };
        let method = match views {
            Some(views) => Method::Panes(views),
            None if is_volatile => {
                Method::Whole("the query reads more than tables, such as the clock".into())
            }
            None if scans.len() == 1 && is_row_wise(plan) => Method::Rows,
            None => {
                let reason = match scans.len() {
                    2.. => "the query joins or combines tables",
                    _ => "the query is more than a filter, a projection or a mergeable aggregate",
                };
                let method = if partition.is_some() { Method::Partitions } else { Method::Whole };
                method(reason.into())
            }
        };
        let is_time = |column: &usize| {
            origin(plan, *column)
                .is_some_and(|(table, at)| table.definition.time_column == Some(at))
        };
        let time =
            (0..plan.schema().fields().len()).find(is_time).filter(|_| method == Method::Rows);
        Ok(Self { sources, method, partition, time, is_volatile })
    }
}

/// The clock has become a placeholder by now.
fn varies(expr: &Expr) -> bool {
    match expr {
        Expr::Placeholder(_) => true,
        Expr::ScalarFunction(call) => call.func.signature().volatility != Volatility::Immutable,
        _ => false,
    }
}

/// The engine's views that answer all that the query reads, if there can be such.
fn views(
    prepared: &Prepared,
    resolver: &Resolver<'_>,
    table: &TableDefinition,
    cadence: Cadence,
) -> Result<Option<Vec<View>>, Error> {
    let ways = vec![Way::Views; prepared.lowered.len()];
    if ways.is_empty() || !prepared.program(&ways)?.scans.is_empty() {
        return Ok(None);
    }
    Ok(prepared
        .readers(&resolver.bindings)
        .iter()
        .map(|reader| view(reader, table, cadence))
        .collect())
}

/// With the widest panes, up to a day, that divide no bucket and join no partitions.
fn view(reader: &Aggregation, table: &TableDefinition, cadence: Cadence) -> Option<View> {
    let mut width = match table.changes.partitioning {
        Partitioning::Time(partition) => DAY.gcd(partition.boundaries().step()),
        Partitioning::None | Partitioning::List(_) => DAY,
    };
    if matches!(reader.window.start, Bound::Relative(_)) {
        width = width.gcd(Duration::from_mins(1).max(table.resolution()));
    }
    if let Some(grid) = reader.bucket.map(|bucket| bucket.boundaries()) {
        width = width.gcd(grid.step()).gcd(grid.phase());
    }
    // Panes that fall behind stay of use for the list partitions that have not changed.
    let apart = table.list_column().filter(|_| cadence != Cadence::Continuous);
    let state = |measure: &Measure| State { kind: measure.state(), input: measure.input.clone() };
    (width >= Duration::from_secs(1)).then(|| View {
        source: reader.source.clone(),
        filter: reader.filter.clone(),
        keys: reader.keys.union(&Keys::By(apart.into_iter().map(Key::from).collect())),
        layout: Layout::Panes { width, closed: Closed::Start },
        states: Vec::from_iter(reader.measures.iter().map(state).collect::<BTreeSet<_>>()),
    })
}

/// The input of a node that passes on some of its rows as they are, each on its own merits.
fn passes_rows(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::Filter(filter) => Some(&filter.input),
        LogicalPlan::SubqueryAlias(alias) => Some(&alias.input),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => Some(&sort.input),
        _ => None,
    }
}

fn is_row_wise(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => Table::scanned_by(scan).is_some(),
        LogicalPlan::Projection(projection) => is_row_wise(&projection.input),
        _ => passes_rows(plan).is_some_and(is_row_wise),
    }
}

/// The table's column that a column of the plan copies, if the rows with one value of it depend on
/// no rows of that scan with another.
fn origin(plan: &LogicalPlan, column: usize) -> Option<(Table, usize)> {
    let through = |expr: &Expr, input: &LogicalPlan| origin(input, copied(expr, input.schema())?);
    match plan {
        LogicalPlan::TableScan(scan) => {
            let table = Table::scanned_by(scan)?;
            let name = scan.projected_schema.field(column).name();
            table.definition.schema.index_of(name).ok().map(|column| (table, column))
        }
        LogicalPlan::Projection(projection) => {
            through(projection.expr.get(column)?, &projection.input)
        }
        LogicalPlan::Aggregate(aggregate) => {
            let has_sets =
                aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
            through(aggregate.group_expr.get(column).filter(|_| !has_sets)?, &aggregate.input)
        }
        LogicalPlan::Distinct(Distinct::All(input)) => origin(input, column),
        LogicalPlan::Join(join) => {
            match (join.join_type, column.checked_sub(join.left.schema().fields().len())) {
                (JoinType::Inner | JoinType::Left, None) => origin(&join.left, column),
                (JoinType::Inner | JoinType::Right, Some(column)) => origin(&join.right, column),
                _ => None,
            }
        }
        _ => origin(passes_rows(plan)?, column),
    }
}

/// The position of the column that it only renames, or shows in another zone.
pub fn copied(expr: &Expr, input: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Column(column) => input.maybe_index_of_column(column),
        Expr::Alias(alias) => copied(&alias.expr, input),
        // An instant, shown in the session's zone.
        Expr::Cast(to) => match (to.expr.get_type(input).ok()?, to.field.data_type()) {
            (DataType::Timestamp(from, Some(_)), DataType::Timestamp(unit, Some(_)))
                if from == *unit =>
            {
                copied(&to.expr, input)
            }
            _ => None,
        },
        _ => None,
    }
}
