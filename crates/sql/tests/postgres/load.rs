//! Files as users save them.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Float32Array, Int32Array, LargeStringArray, RecordBatch, TimestampNanosecondArray,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::parquet::arrow::ArrowWriter;
use panewise_sql::load::{DateOrder, DecimalMark, Epoch, Load, Options};

/// The columns, the rows and the remarks, a line each; or the fault. A `!` marks the time column.
fn read(files: &[&[u8]], table: Option<Schema>, options: &Options) -> String {
    let dir = tempfile::tempdir().unwrap();
    let paths: Vec<_> =
        (0..files.len()).map(|number| dir.path().join(format!("f{number}"))).collect();
    paths.iter().zip(files).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    let mut lines = Vec::new();
    match Load::prepare(&paths, table.map(Arc::new), options, &|read, total| assert!(read <= total))
    {
        Err(fault) => lines.push(fault.to_string()),
        Ok(load) => {
            let columns = load.schema.fields().iter().enumerate().map(|(position, field)| {
                let mark = if load.time_column == Some(position) { "!" } else { "" };
                format!("{}{mark} {}", field.name(), field.data_type())
            });
            lines.push(columns.collect::<Vec<_>>().join("|"));
            let remarks: Vec<_> = load.remarks.iter().map(ToString::to_string).collect();
            for chunk in load.chunks().unwrap().map(Result::unwrap) {
                for row in 0..chunk.num_rows() {
                    let cells = chunk
                        .columns()
                        .iter()
                        .map(|column| array_value_to_string(column, row).unwrap());
                    lines.push(cells.collect::<Vec<_>>().join("|"));
                }
            }
            lines.extend(remarks);
        }
    }
    lines.join("\n").replace(&format!("{}/", dir.path().display()), "")
}

fn inferred(text: &str) -> String {
    read(&[text.as_bytes()], None, &Options::default())
}

#[track_caller]
fn assert_says(found: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| found.contains(part)), "{found:?} lacks one of {parts:?}");
}

const CLEAN: &str = "day,city,code,amount\n2024-01-13,Zürich,007,1234.5\n2024-02-01,NA,100,-0.25\n";
const ROWS: &str = "day! Date32|city Utf8|code Utf8|amount Float64\n\
                    2024-01-13|Zürich|007|1234.5\n2024-02-01|NA|100|-0.25";

#[test]
fn other_spellings_read_as_the_clean_file() {
    let dates = |first, second| CLEAN.replace("2024-01-13", first).replace("2024-02-01", second);
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace("-0.25", "(0.25)"),
        CLEAN.replace(',', ", ").replace("Zürich", "\"Zürich\""),
        CLEAN.replace("day,city", " DAY ,City "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("5\n", "5\n\n,,,\n  \n"),
        CLEAN.replace(".5\n", ".5\nday,city,code,amount\n"),
        dates("13/01/2024", "01/02/2024"),
        dates("1/13/2024", "2/1/2024"),
        dates("13.01.2024", "01.02.2024"),
        dates("13-Jan-24", "\"February 1, 2024\""),
        r#"{"day": "2024-01-13", "City": "Z\u00fcrich", "code": "007", "amount": 1.2345e3}

           {"amount": -0.25, "code": "100", "city": "NA", "day": "2024/02/01"}"#
            .to_owned(),
    ] {
        assert_eq!(inferred(&text), ROWS, "{text:?}");
    }
}

#[test]
fn lines_above_the_header_are_left_out_with_a_remark() {
    for title in
        ["Sales\n\n", "Sales,,,\n,,,\n", "Exported,2024-05-05\nBy,Ann\n", "Report\nWhen,Where,,\n"]
    {
        let found = inferred(&format!("{title}{CLEAN}"));
        assert!(found.starts_with(&format!("{ROWS}\nf0, line 3: this is the header")), "{found}");
    }
}

#[test]
fn a_row_with_the_header_s_letters_in_other_cells_is_data() {
    assert_says(&inferred("a,b\nab,\nx,y\n,ab\nx,y\nx,y\n"), &["\nab|\nx|y\n|ab\n"]);
}

#[test]
fn the_whole_file_decides() {
    let long =
        format!("at,n,m,ok\n{}2024-01-01 10:00,0.5,x,NA\n", "2024-01-01,1,1,TRUE\n".repeat(70_000));
    let found = inferred(&long);
    assert!(found.starts_with(
        "at! Timestamp(µs)|n Float64|m Utf8|ok Boolean\n2024-01-01T00:00:00|1.0|1|true"
    ));
    assert_says(&found, &["T10:00:00|0.5|x|\n", "line 70002, column \"m\": \"x\" is not a number"]);
    assert_eq!(found.lines().count(), 70_003);

    let files: [&[u8]; 2] = [b"a,b,n\n2024-01-01,2024-01-02,1\n", b"b,n\n2024-01-03,1.5\n"];
    let expected = "a Date32|b! Date32|n Float64\n2024-01-01|2024-01-02|1.0\n|2024-01-03|1.5";
    assert_eq!(read(&files, None, &Options::default()), expected);
}

#[test]
fn identifiers_stay_text() {
    for value in
        ["007", "+4712345678", "12345678901234567890", "192.168.100.200", "1.2.10", "1e999"]
    {
        assert_says(&inferred(&format!("day,id\n2024-01-01,{value}\n")), &["id Utf8", value]);
    }
}

#[test]
fn an_ambiguity_names_the_option_that_settles_it() {
    let none = Options::default;
    let in_oslo = Options { time_zone: "Europe/Oslo".parse().ok(), ..none() };
    let counted = |epoch| Options { time_column: Some("t".into()), epoch, ..none() };
    let cases = [
        (
            "t\n01/01/2024\n01/02/2024\n",
            ["line 3", "01/02/2024", "--date-order"],
            Options { date_order: Some(DateOrder::DayFirst), ..none() },
            "2024-02-01",
        ),
        (
            "a;n\nx;1.234\n",
            ["line 2", "1.234", "--decimal-mark"],
            Options { decimal_mark: Some(DecimalMark::Comma), ..none() },
            "x|1234\n",
        ),
        (
            "a,n\nx,\"1,234\"\n",
            ["line 2", "1,234", "--decimal-mark"],
            Options { decimal_mark: Some(DecimalMark::Comma), ..none() },
            "x|1.234\n",
        ),
        (
            "t\n2024-01-01 10:00Z\n2024-01-01 1:00 PM\n",
            ["line 3", "1:00 PM", "--time-zone"],
            in_oslo,
            "T12:00:00Z",
        ),
        (
            "a,n\nx,1\ny,2\nTotal,3\n",
            ["line 4", "Total", "--footer-rows"],
            Options { footer_rows: Some(1), ..none() },
            "y|2\nno column",
        ),
        (
            "a,n\n,kg\nx,1\ny,2\n",
            ["line 2", "kg", "--header-rows"],
            Options { header_rows: Some(2), ..none() },
            "n Int64\nx|1",
        ),
        (
            "a,n\nx,1\ny,#REF!\nz,2\n",
            ["line 3", "#REF!", "--null"],
            Options { nulls: vec!["#REF!".into()], ..none() },
            "y|\nz|2",
        ),
        (
            "x,1\ny,2\n",
            ["line 1", "looks like data", "--columns"],
            Options { columns: vec!["a".into(), "n".into()], ..none() },
            "n Int64\nx|1",
        ),
        (
            "By,Ann\n\na,n\nx,1\n",
            ["line 1", "line 3", "--header-line"],
            Options { header_line: Some(3), ..none() },
            "n Int64\nx|1",
        ),
        (
            "t\n1704103200.5\n",
            ["no time column", "--time-column", "--epoch"],
            counted(Some(Epoch::Seconds)),
            "2024-01-01T10:00:00.500Z",
        ),
        (
            "t\n45304.4166666667\n",
            ["no time column", "--time-column", "--epoch"],
            counted(Some(Epoch::Spreadsheet)),
            "2024-01-13T10:00:00Z",
        ),
    ];
    for (text, complaint, options, settled) in cases {
        assert_says(&inferred(text), &complaint);
        assert_says(&read(&[text.as_bytes()], None, &options), &[settled]);
    }
}

#[test]
fn a_damaged_file_names_the_place() {
    let cases: [(&[u8], &str); 9] = [
        (b"", "f0: the file is empty"),
        (
            b"a,n\r\n\"x\r\ny\",1\r\n\r\nz,2,3\r\nw,4\r\n",
            "line 5: the header names 2 columns, but this row has 3",
        ),
        (b"a,n\nx,1\ny,2\nz", "line 4: the header names 2 columns, but this row has 1"),
        (b"n,a\n1,x\n2,\"y\n3,z\n", "line 3: a quote opens"),
        (b"a,n\nx,1\nZ\xfcrich,2\n", "line 3: this is not UTF-8"),
        (b"a,A\n1,2\n", "column \"a\": two columns have this name"),
        (
            b"t\n2024-02-28\n2024-02-29\n2024-02-30\n",
            "line 4, column \"t\": \"2024-02-30\" is not a date",
        ),
        (b"{\"a\": 1}\n{\"a\": 1, \"a\": 2}\n", "line 2: not a valid JSON object"),
        (b"[{\"a\": 1}]", "line 1: this is a JSON array"),
    ];
    for (bytes, complaint) in cases {
        assert_says(&read(&[bytes], None, &Options::default()), &[complaint]);
    }
}

#[test]
fn an_existing_table_takes_only_what_it_can_hold_exactly() {
    let fields = vec![
        Field::new("Unit Price", DataType::Decimal128(20, 2), false),
        Field::new("n", DataType::UInt8, true),
        Field::new("day", DataType::Date32, true),
    ];
    let into_table = |text: &str| {
        read(&[text.as_bytes()], Some(Schema::new(fields.clone())), &Options::default())
    };
    assert_says(
        &into_table("N,unit price\n12.0,123456789012345678.91\n"),
        &["\n123456789012345678.91|12|"],
    );
    for (text, complaint) in [
        ("unit_price,n\n1,256\n", "line 2, column \"n\": \"256\" is beyond the range"),
        ("unit_price,n\n0.125,1\n", "\"0.125\" has more decimal places"),
        ("unit_price,n\n1,1\nNA,1\n", "line 3, column \"Unit Price\": a value is missing"),
        ("unit_price,day\n1,2024-01-01 10:00\n", "has a time of day"),
        ("unit_price,other\n1,1\n", "column \"other\": the table has no such column"),
        ("n\n1\n", "the file lacks this column"),
    ] {
        assert_says(&into_table(text), &[complaint]);
    }
}

fn parquet(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn float32_beside_integers_widens_to_float64() {
    let floats = parquet([("n", Arc::new(Float32Array::from(vec![0.5])) as ArrayRef)]);
    // The first integer that Float32 cannot hold.
    let integers = b"n\n16777217\n";
    let both = |files: [&[u8]; 2]| read(&files, None, &Options::default());
    assert_says(&both([&floats, integers]), &["n Float64\n0.5\n16777217.0\n"]);
    assert_says(&both([integers, &floats]), &["n Float64\n16777217.0\n0.5\n"]);
}

#[test]
fn parquet_brings_its_types() {
    let columns: [(_, ArrayRef); 3] = [
        ("Name", Arc::new(LargeStringArray::from(vec!["a", "b"]))),
        ("n", Arc::new(Int32Array::from(vec![None, Some(300)]))),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![1_000, 2_000]))),
    ];
    let file = parquet(columns);
    let expected = "name Utf8|n Int32|at! Timestamp(µs)\na||1970-01-01T00:00:00.000001\nb|300|";
    assert_says(&read(&[&file], None, &Options::default()), &[expected]);
    let narrow = Options { types: vec![("n".into(), DataType::Int8)], ..Options::default() };
    assert_says(&read(&[&file], None, &narrow), &["f0", "row 2", "300"]);
    assert_says(&read(&[&file[..file.len() - 9]], None, &narrow), &["f0: ", "Parquet"]);
}
