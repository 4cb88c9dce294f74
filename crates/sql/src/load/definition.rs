//! The statement that creates an inferred table.

use datafusion::arrow::datatypes::DataType;

use super::Load;
use crate::syntax::quoted_name;
use crate::type_name;

impl Load {
    pub fn create_statement(&self, table: &str) -> String {
        let columns = self.schema.fields().iter().map(|field| {
            let constraint = if field.is_nullable() { "" } else { " NOT NULL" };
            format!("{} {}{constraint}", quoted_name(field.name()), sql_type(field.data_type()))
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        let time_column = self
            .time_column
            .map_or("NULL".into(), |position| quoted_name(self.schema.field(position).name()));
        format!(
            "CREATE TABLE {} ({columns}) WITH (time_column = {time_column})",
            quoted_name(table)
        )
    }
}

fn sql_type(kind: &DataType) -> String {
    let name = match kind {
        DataType::Int8 => "tinyint",
        DataType::Int16 => "smallint",
        DataType::Int32 => "integer",
        DataType::Int64 => "bigint",
        DataType::UInt8 => "tinyint unsigned",
        DataType::UInt16 => "smallint unsigned",
        DataType::UInt32 => "integer unsigned",
        DataType::UInt64 => "bigint unsigned",
        DataType::Float32 => "real",
        DataType::Float64 => "double precision",
        DataType::Utf8 => "text",
        other => return type_name(other),
    };
    name.into()
}
