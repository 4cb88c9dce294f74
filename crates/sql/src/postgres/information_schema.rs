//! The user's tables as the catalog lists them, with PostgreSQL's names for their types.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion_postgres::arrow_pg::datatypes::into_pg_type;
use datafusion_postgres::pgwire::api::Type;
use panewise_engine::Engine;

use super::catalog::DATABASE;

const VIEWS: [&str; 3] = ["columns", "schemata", "tables"];

pub enum Listing {
    /// The tables' columns without their rows, for `pg_catalog` to describe.
    Public(Arc<Engine>),
    InformationSchema(Arc<Engine>),
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.table_names()).finish()
    }
}

#[async_trait]
impl SchemaProvider for Listing {
    fn table_names(&self) -> Vec<String> {
        match self {
            Self::Public(engine) => engine.tables().into_iter().map(|(name, _)| name).collect(),
            Self::InformationSchema(_) => VIEWS.map(String::from).into(),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let columns = match (self, name) {
            (Self::Public(engine), _) => {
                return Ok(engine
                    .table(name)
                    .map(|table| Arc::new(EmptyTable::new(table.schema)) as _));
            }
            (Self::InformationSchema(engine), "columns") => columns(engine),
            (Self::InformationSchema(engine), "tables") => tables(engine),
            (Self::InformationSchema(_), "schemata") => vec![
                ("catalog_name", texts([DATABASE; 3])),
                ("schema_name", texts(["information_schema", "pg_catalog", "public"])),
            ],
            _ => return Ok(None),
        };
        let batch = RecordBatch::try_from_iter(columns)?;
        Ok(Some(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)))
    }
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

fn tables(engine: &Engine) -> Vec<(&'static str, ArrayRef)> {
    let tables = engine.tables();
    let constant = |text| texts(tables.iter().map(|_| text));
    vec![
        ("table_catalog", constant(DATABASE)),
        ("table_schema", constant("public")),
        ("table_name", texts(tables.iter().map(|(name, _)| name))),
        ("table_type", constant("BASE TABLE")),
    ]
}

fn columns(engine: &Engine) -> Vec<(&'static str, ArrayRef)> {
    let tables = engine.tables();
    let rows = tables.iter().flat_map(|(name, table)| {
        table.schema.fields().iter().zip(1..).map(move |(field, position)| (name, field, position))
    });
    let rows: Vec<_> = rows.collect();
    let fields = || rows.iter().map(|(_, field, _)| field);
    let kinds = || fields().map(|field| into_pg_type(field.data_type()).unwrap_or(Type::TEXT));
    let (precisions, scales): (Vec<_>, Vec<_>) = fields()
        .map(|field| match field.data_type() {
            DataType::Decimal128(precision, scale) => {
                (Some(i32::from(*precision)), Some(i32::from(*scale)))
            }
            _ => (None, None),
        })
        .unzip();
    vec![
        ("table_catalog", texts(rows.iter().map(|_| DATABASE))),
        ("table_schema", texts(rows.iter().map(|_| "public"))),
        ("table_name", texts(rows.iter().map(|(table, ..)| table))),
        ("column_name", texts(fields().map(|field| field.name()))),
        ("ordinal_position", Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.2)))),
        ("column_default", Arc::new(StringArray::new_null(rows.len()))),
        (
            "is_nullable",
            texts(fields().map(|field| if field.is_nullable() { "YES" } else { "NO" })),
        ),
        ("data_type", texts(kinds().map(|kind| standard_name(&kind).to_owned()))),
        ("numeric_precision", Arc::new(Int32Array::from(precisions))),
        ("numeric_scale", Arc::new(Int32Array::from(scales))),
        ("udt_name", texts(kinds().map(|kind| kind.name().to_owned()))),
    ]
}

fn standard_name(kind: &Type) -> &str {
    match kind.name() {
        "bool" => "boolean",
        "int2" => "smallint",
        "int4" => "integer",
        "int8" => "bigint",
        "float4" => "real",
        "float8" => "double precision",
        "timestamp" => "timestamp without time zone",
        "timestamptz" => "timestamp with time zone",
        name => name,
    }
}
