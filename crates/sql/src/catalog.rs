//! The tables, as DataFusion sees them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use chrono_tz::Tz;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::catalog::{MemTable, Session};
use datafusion::common::{
    DFSchema, DFSchemaRef, Result, TableReference, internal_err, not_impl_err,
};
use datafusion::datasource::{TableProvider, ViewTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::{
    Expr, LogicalPlanBuilder, TableProviderFilterPushDown, TableScan, TableSource, TableType, cast,
    ident,
};
use datafusion::physical_plan::ExecutionPlan;
use panewise_engine::{Engine, TableDefinition};

use crate::Error;
use crate::materialize::Extract;

/// The tables at one moment.
#[derive(Default)]
pub struct Catalog {
    tables: BTreeMap<String, Table>,
    /// Behind the tables that show its state.
    pub engine: Option<Arc<Engine>>,
    extracts: OnceLock<Arc<[Extract]>>,
}

impl Catalog {
    pub fn new(tables: Vec<(String, TableDefinition)>) -> Result<Self, Error> {
        let table = |(name, definition): (String, TableDefinition)| {
            let columns = Arc::new(DFSchema::try_from(definition.schema.clone())?);
            Ok((name.clone(), Table { name, definition, columns, uncommitted: Vec::new() }))
        };
        Ok(Self {
            tables: tables.into_iter().map(table).collect::<Result<_, Error>>()?,
            ..Self::default()
        })
    }

    pub fn add_uncommitted(&mut self, table: &str, batches: &[RecordBatch]) -> Result<(), Error> {
        let table =
            self.tables.get_mut(table).ok_or_else(|| Error::UnknownTable(table.to_owned()))?;
        // The table may have gained a column since.
        let conformed = |batch| crate::conform::batch(batch, &table.definition.schema, 0, None);
        table.uncommitted = batches.iter().map(conformed).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub fn get(&self, name: &TableReference) -> Option<&Table> {
        self.tables.get(name.table()).filter(|_| is_in_default_schema(name))
    }

    pub fn extracts(&self) -> Arc<[Extract]> {
        Arc::clone(self.extracts.get_or_init(|| Extract::all(self).into()))
    }

    pub fn is_time_column(&self, name: &str) -> bool {
        let mut times = self.tables.values().filter_map(Table::time);
        times.any(|time| time.name().eq_ignore_ascii_case(name))
    }
}

pub fn is_in_default_schema(name: &TableReference) -> bool {
    matches!(name.schema(), None | Some("public"))
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub definition: TableDefinition,
    /// Without qualifiers.
    pub columns: DFSchemaRef,
    /// Rows that only the asking transaction sees.
    uncommitted: Vec<RecordBatch>,
}

impl Table {
    pub fn scanned_by(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>().cloned()
    }

    pub fn time(&self) -> Option<&FieldRef> {
        self.definition.schema.fields().get(self.definition.time_column?)
    }

    /// Its instants are shown in the session's zone, so that days and hours follow that.
    pub fn source(&self, zone: Tz) -> Result<Arc<dyn TableSource>> {
        if !self.uncommitted.is_empty() && !self.definition.changes.unique_key.is_empty() {
            return not_impl_err!(
                "{} has a unique key, so commit the insert before reading it",
                self.name
            );
        }
        let source = provider_as_source(Arc::new(self.clone()));
        let moved = |field: &FieldRef| match field.data_type() {
            DataType::Timestamp(unit, Some(own)) if **own != *zone.name() => {
                let shown = DataType::Timestamp(*unit, Some(zone.name().into()));
                Some(cast(ident(field.name()), shown).alias(field.name()))
            }
            _ => None,
        };
        let fields = self.definition.schema.fields();
        if fields.iter().all(|field| moved(field).is_none()) && self.uncommitted.is_empty() {
            return Ok(source);
        }
        let columns =
            fields.iter().map(|field| moved(field).unwrap_or_else(|| ident(field.name())));
        let name = TableReference::bare(&*self.name);
        let mut scan = LogicalPlanBuilder::scan(name.clone(), source, None)?;
        if !self.uncommitted.is_empty() {
            let rows = Arc::new(MemTable::try_new(self.schema(), vec![self.uncommitted.clone()])?);
            scan = scan
                .union(LogicalPlanBuilder::scan(name, provider_as_source(rows), None)?.build()?)?;
        }
        Ok(provider_as_source(Arc::new(ViewTable::new(scan.project(columns)?.build()?, None))))
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.definition.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The time bounds among them decide which rows are read.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("{} is scanned outside its statement's snapshot", self.name)
    }
}
