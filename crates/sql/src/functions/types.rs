//! The names of types that PostgreSQL reads otherwise than DataFusion does.

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

#[derive(Debug)]
pub struct Types {
    pub zone: Tz,
}

impl TypePlanner for Types {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let planned = match written {
            ast::DataType::Timestamp(None, zone) => {
                let zoned = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
                DataType::Timestamp(TimeUnit::Microsecond, zoned.then(|| self.zone.name().into()))
            }
            ast::DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => {
                DataType::Float64
            }
            ast::DataType::CharacterVarying(_) | ast::DataType::Character(_) => DataType::Utf8,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", planned, true).into()))
    }
}
