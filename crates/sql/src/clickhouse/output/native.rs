//! ClickHouse's own columnar format.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::Decimal128Type;

use super::Table;
use crate::Error;
use crate::clickhouse::convert::wide;
use crate::clickhouse::types::{Kind, Type};

/// The first revisions that have each of these.
const WITH_ZONE_IN_DATETIME: u64 = 54_337;
const WITH_SERIALIZATION_KIND: u64 = 54_454;
/// Field 1, "holds overflow rows", is false; field 2, the bucket, is -1; no more fields.
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0];

pub fn write(table: &Table<'_>, revision: u64, out: &mut Vec<u8>) -> Result<(), Error> {
    // An empty result still tells its columns.
    let empty: Vec<_> = table.types.iter().map(|ty| new_empty_array(&ty.kind.arrow())).collect();
    let filled = table.batches.iter().filter(|batch| batch.num_rows() > 0);
    let mut blocks: Vec<_> = filled.map(RecordBatch::columns).collect();
    blocks.extend(blocks.is_empty().then_some(empty.as_slice()));
    for columns in blocks {
        if revision > 0 {
            out.extend(BLOCK_INFO);
        }
        write_length(columns.len(), out);
        write_length(columns.first().map_or(0, Array::len), out);
        for ((array, name), ty) in columns.iter().zip(&table.names).zip(&table.types) {
            write_string(name, out);
            match ty.kind {
                Kind::Time { digits: None, .. }
                    if revision < WITH_ZONE_IN_DATETIME && !ty.nullable =>
                {
                    write_string("DateTime", out);
                }
                _ => write_string(&ty.to_string(), out),
            }
            out.extend((revision >= WITH_SERIALIZATION_KIND).then_some(0));
            write_column(array, ty, out)?;
        }
    }
    Ok(())
}

fn write_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    write_length(text.len(), out);
    out.extend(text.as_bytes());
}

fn write_column(array: &ArrayRef, ty: &Type, out: &mut Vec<u8>) -> Result<(), Error> {
    let rows = array.len();
    if ty.nullable {
        match array.logical_nulls() {
            Some(nulls) => out.extend(nulls.iter().map(|valid| u8::from(!valid))),
            None => out.resize(out.len() + rows, 0),
        }
    }
    match &ty.kind {
        Kind::Nothing => out.resize(out.len() + rows, b'0'),
        Kind::Bool => out.extend(array.as_boolean().values().iter().map(u8::from)),
        Kind::String => {
            array.as_string::<i32>().iter().for_each(|text| write_string(text.unwrap_or(""), out));
        }
        Kind::Date { wide: false } => write_narrowed::<2>(array, &ty.kind, out)?,
        Kind::Time { digits: None, .. } => write_narrowed::<4>(array, &ty.kind, out)?,
        Kind::Decimal { precision: precision @ ..=18, .. } => {
            let width = if *precision <= 9 { 4 } else { 8 };
            for value in array.as_primitive::<Decimal128Type>() {
                let value = value.unwrap_or(0);
                if !matches!(value >> (width * 8 - 1), 0 | -1) {
                    return Err(out_of_range(&ty.kind));
                }
                out.extend(&value.to_le_bytes()[..width]);
            }
        }
        Kind::Array(item) => {
            let list = array.as_list::<i32>();
            let (first, last) = (list.offsets()[0], list.offsets()[rows]);
            out.extend(
                list.offsets()[1..].iter().flat_map(|end| i64::from(end - first).to_le_bytes()),
            );
            write_column(&list.values().slice(first as usize, (last - first) as usize), item, out)?;
        }
        Kind::Tuple(types) => {
            for (part, ty) in array.as_struct().columns().iter().zip(types) {
                write_column(part, ty, out)?;
            }
        }
        _ => {
            let (data, width) = (array.to_data(), array.data_type().primitive_width().unwrap_or(0));
            out.extend(&data.buffers()[0][data.offset() * width..][..rows * width]);
        }
    }
    Ok(())
}

fn write_narrowed<const BYTES: usize>(
    array: &ArrayRef,
    kind: &Kind,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    for value in &wide(array)? {
        let value = value.unwrap_or(0);
        if value >> (BYTES * 8) != 0 {
            return Err(out_of_range(kind));
        }
        out.extend(&value.to_le_bytes()[..BYTES]);
    }
    Ok(())
}

fn out_of_range(kind: &Kind) -> Error {
    Error::Execution(format!("a result lies outside the range of {kind}"))
}
