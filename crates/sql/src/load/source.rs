//! One surveyed file: the columns that it offers, and its rows as a table's.

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};

use super::ahead::each_record;
use super::column::Column;
use super::delimited::Delimited;
use super::fault::{Fault, quoted};
use super::header::Layout;
use super::input::{Format, Input};
use super::json::JsonLines;
use super::options::{Options, column_name};
use super::parquet::Parquet;
use super::record::Records;
use super::survey::Survey;
use super::{CHUNK_BYTES, CHUNK_ROWS};

/// A column of a file.
pub struct Offer {
    pub position: usize,
    heading: String,
    pub name: String,
    pub is_complete: bool,
    is_empty: bool,
}

enum Content {
    /// JSON has no layout.
    Text(Option<Layout>, Survey),
    Parquet(Parquet),
}

pub struct Source<'a> {
    pub input: &'a Input,
    pub offers: Vec<Offer>,
    pub rows: usize,
    content: Content,
}

impl<'a> Source<'a> {
    pub fn survey(
        input: &'a Input,
        options: &Options,
        advance: &dyn Fn(u64),
        remarks: &mut Vec<Fault>,
    ) -> Result<Self, Fault> {
        let start = input.start()?;
        let text = |layout: Option<Layout>| {
            let mut records = records(input, layout.as_ref(), options, advance)?;
            let delimiter = layout.as_ref().map(|layout| layout.delimiter);
            Survey::take(&mut *records, delimiter, options)
                .map(|survey| Content::Text(layout, survey))
        };
        let content = match input.format(&start)? {
            Format::Delimited => text(Some(Layout::find(&start, options)?))?,
            Format::JsonLines => text(None)?,
            Format::Parquet => {
                Content::Parquet(Parquet::survey(input).inspect(|_| advance(input.bytes))?)
            }
        };
        let (rows, columns): (_, Vec<_>) = match &content {
            Content::Text(layout, survey) => {
                if let Some(Layout { header_line: Some(line), has_title: true, .. }) = layout {
                    let remark = "this is the header, and the lines above it are left out; --header-line picks another";
                    remarks.push(Fault::at(*line, remark).in_file(&input.name));
                }
                (
                    survey.rows,
                    survey
                        .headings
                        .iter()
                        .zip(survey.columns.iter().map(|column| column.values()))
                        .collect(),
                )
            }
            Content::Parquet(parquet) => (parquet.rows, parquet.columns().collect()),
        };
        let mut offers: Vec<Offer> = Vec::new();
        for (position, (heading, values)) in columns.into_iter().enumerate() {
            let name = match column_name(heading) {
                name if !name.is_empty() => name,
                _ if values == 0 => continue,
                _ => format!("column_{}", position + 1),
            };
            if options.skipped_columns.iter().any(|skipped| column_name(skipped) == name) {
                continue;
            }
            let heading = heading.clone();
            offers.push(Offer {
                position,
                heading,
                name,
                is_complete: values == rows,
                is_empty: values == 0,
            });
        }
        Ok(Self { input, offers, rows, content })
    }

    /// `Null` for a column without values.
    pub fn infer(
        &self,
        offer: &Offer,
        options: &Options,
    ) -> Result<(DataType, Option<Fault>), Fault> {
        let place = |fault: Fault| fault.in_column(&offer.name).in_file(&self.input.name);
        let inferred = match &self.content {
            Content::Text(_, survey) => {
                let mark = || survey.decimal_mark(offer.position, options);
                survey.columns[offer.position].infer(&offer.name, options, mark)
            }
            Content::Parquet(parquet) => {
                parquet.infer(offer.position).map(|data_type| (data_type, None))
            }
        };
        inferred.map(|(data_type, remark)| (data_type, remark.map(place))).map_err(place)
    }

    /// For each of the table's columns, the position of the file's column that fills it.
    fn positions(&self, schema: &Schema) -> Result<Vec<Option<usize>>, Fault> {
        let mut positions = vec![None; schema.fields().len()];
        let names = || schema.fields().iter().map(|field| field.name());
        for offer in &self.offers {
            let exact = names().position(|name| *name == offer.heading);
            let cause = match exact.or_else(|| names().position(|name| column_name(name) == offer.name)) {
                Some(column) if positions[column].replace(offer.position).is_none() => continue,
                Some(_) => "two columns have this name; rename one, or give all names with --header-line and --columns".into(),
                None if offer.is_empty => continue,
                None => format!(
                    "the table has no such column, only {}; add it, or leave it out with --skip-column",
                    names().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
                ),
            };
            return Err(Fault::new(cause).in_column(&offer.name));
        }
        let mut absent =
            schema.fields().iter().zip(&positions).filter(|(_, position)| position.is_none());
        match absent.find(|(field, _)| !field.is_nullable() && self.rows > 0) {
            Some((field, _)) => Err(Fault::new("the file lacks this column, which cannot be NULL")
                .in_column(field.name())),
            None => Ok(positions),
        }
    }

    pub fn convert(
        &self,
        schema: &SchemaRef,
        options: &Options,
        advance: &dyn Fn(u64),
        keep: &mut (dyn FnMut(RecordBatch) -> Result<(), Fault> + Send),
    ) -> Result<(), Fault> {
        let positions = self.positions(schema)?;
        let mut emit = |arrays: Vec<Option<ArrayRef>>, rows| {
            let filled = (arrays.into_iter().zip(schema.fields())).map(|(array, field)| {
                array.unwrap_or_else(|| new_null_array(field.data_type(), rows))
            });
            keep(RecordBatch::try_new(schema.clone(), filled.collect())?)
        };
        let (layout, survey) = match &self.content {
            Content::Text(layout, survey) => (layout, survey),
            Content::Parquet(parquet) => {
                return parquet.convert(self.input, schema, &positions, advance, &mut emit);
            }
        };
        let columns = schema.fields().iter().zip(positions).map(|(field, position)| {
            let column = position.map(|position| Column::new(field, position, survey, options));
            column.transpose().map_err(|fault| fault.in_column(field.name()))
        });
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        let mut records = records(self.input, layout.as_ref(), options, advance)?;
        let mut finish = |columns: &mut [Option<Column<'_>>], rows| {
            let arrays = columns.iter_mut().map(|it| it.as_mut().map(Column::finish).transpose());
            emit(arrays.collect::<Result<_, _>>()?, rows)
        };
        let (mut rows, mut bytes) = (0, 0);
        each_record(&mut *records, |record| {
            for column in columns.iter_mut().flatten() {
                column.push(record.line, record.get(column.source))?;
            }
            (rows, bytes) = (rows + 1, bytes + record.bytes() + size_of::<i64>() * columns.len());
            if rows >= CHUNK_ROWS || bytes >= CHUNK_BYTES {
                bytes = 0;
                finish(&mut columns, std::mem::take(&mut rows))?;
            }
            Ok(())
        })?;
        if rows > 0 { finish(&mut columns, rows) } else { Ok(()) }
    }
}

fn records<'a>(
    input: &Input,
    layout: Option<&Layout>,
    options: &Options,
    advance: &'a dyn Fn(u64),
) -> Result<Box<dyn Records + 'a>, Fault> {
    let reader = input.reader(advance)?;
    Ok(match layout {
        Some(layout) => Box::new(Delimited::open(reader, layout, options)?),
        None => Box::new(JsonLines::new(reader)),
    })
}
