//! `panewise load`: checks the files, creates the table if need be, and sends the rows in chunks.

mod flags;

use std::path::PathBuf;
use std::time::Duration;

use axum::http::{Method, StatusCode};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_sql::arrow::array::RecordBatch;
use panewise_sql::arrow::datatypes::SchemaRef;
use panewise_sql::arrow::error::ArrowError;
use panewise_sql::arrow::ipc::reader::StreamReader;
use panewise_sql::arrow::ipc::writer::StreamWriter;
use panewise_sql::load::Load;
use panewise_sql::type_name;

use crate::client::{self, Client};
use crate::terminal::{print, printable, remark};

/// Before each further attempt at a chunk.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(10),
];

#[derive(clap::Args)]
pub struct Args {
    /// The table; created with inferred columns if absent
    table: String,
    /// CSV, TSV, JSON Lines or Parquet; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Finish the load that printed this ID, without storing any of its rows twice
    #[arg(long, value_name = "ID")]
    resume: Option<u64>,
    #[command(flatten)]
    flags: flags::Flags,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(Args { table, files, resume, flags, client }: Args) -> miette::Result<()> {
    let options = flags.into_options()?;
    ensure!(!table.trim().is_empty(), "the table needs a name");
    let client = Client::open(&client, true)?;
    // SQL folds a name that is not in quotes.
    let (table, schema) = match columns_of(&client, &table)? {
        None => (table.to_lowercase(), columns_of(&client, &table.to_lowercase())?),
        known => (table, known),
    };
    let (is_new, shown) = (schema.is_none(), printable(&table));
    if !is_new && resume.is_none() && (options.time_column.is_some() || !options.types.is_empty()) {
        remark(format!("{shown} exists already, so --type and --time-column have no effect"));
    }

    let checking = bar("Checking", "{percent}%")?;
    let progress = |read, total| {
        checking.set_length(total);
        checking.set_position(read);
    };
    let load = Load::prepare(&files, schema, &options, &progress);
    drop(checking);
    let load = load.into_diagnostic().wrap_err("nothing was loaded")?;
    load.remarks.iter().for_each(|note| remark(printable(&format!("Note: {note}"))));
    if is_new {
        let request = client.request(Method::POST, "/panewise/v1/sql", &[]);
        let created = client.send(request, load.create_statement(&table).as_bytes())?.accepted();
        created.wrap_err_with(|| format!("cannot create the table {shown}"))?;
        print(&format!("Created {shown}\n{}", listing(&load)))?;
    }

    let (rows, id) = (load.rows, resume.unwrap_or_else(rand::random));
    let sending = bar(
        &format!("Loading (to go on after an interruption: --resume {id})"),
        "{human_pos} rows",
    )?;
    sending.set_length(rows as u64);
    let (chunks, (ready, encoded)) =
        (load.chunks().into_diagnostic()?, std::sync::mpsc::sync_channel(1));
    // The next chunk is prepared while the server stores this one.
    let preparing = std::thread::spawn(move || {
        let encode = |chunk: RecordBatch| Ok((encode(&chunk).into_diagnostic()?, chunk.num_rows()));
        chunks.map(|chunk| encode(chunk.into_diagnostic()?)).try_for_each(|it| ready.send(it).ok())
    });
    for (number, chunk) in encoded.into_iter().enumerate() {
        let sent = chunk.and_then(|(body, rows)| {
            insert(&client, &table, &body, &format!("load-{id}-{number}"))?;
            sending.inc(rows as u64);
            client.maintain()
        });
        sent.wrap_err_with(|| {
            format!(
                "stopped after {} of {rows} rows; to go on, repeat the command with --resume {id}",
                sending.position()
            )
        })?;
    }
    ensure!(preparing.join().is_ok(), "stopped after {} of {rows} rows", sending.position());
    client.checkpoint()?;
    drop(sending);
    let plural = if rows == 1 { "" } else { "s" };
    print(&format!("Loaded {rows} row{plural} into {shown} at {}\n", client.place()))
}

/// Shown only on a terminal, and gone when dropped.
fn bar(message: &str, count: &str) -> miette::Result<ProgressBar> {
    let style =
        ProgressStyle::with_template(&format!("{{msg}}\n{{wide_bar}} {count}, {{eta}} left"));
    let bar = ProgressBar::no_length().with_style(style.into_diagnostic()?);
    Ok(bar.with_message(message.to_owned()).with_finish(ProgressFinish::AndClear))
}

fn listing(load: &Load) -> String {
    let names: Vec<_> = load.schema.fields().iter().map(|field| printable(field.name())).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let lines =
        names.iter().zip(load.schema.fields()).enumerate().map(|(position, (name, field))| {
            let role = if load.time_column == Some(position) { ", the time column" } else { "" };
            format!("  {name:width$}  {}{role}\n", type_name(field.data_type()))
        });
    lines.collect()
}

fn columns_of(client: &Client, table: &str) -> miette::Result<Option<SchemaRef>> {
    let reply = client
        .send(client.request(Method::GET, "/panewise/v1/schema", &[("table", table)]), &[])?;
    if reply.status == StatusCode::NO_CONTENT {
        return Ok(None);
    }
    let schema = StreamReader::try_new(&*reply.accepted()?, None).map(|stream| stream.schema());
    schema
        .map(Some)
        .into_diagnostic()
        .wrap_err_with(|| format!("{} does not answer as Panewise does", client.place()))
}

/// The token makes it safe to send again what may have arrived.
fn insert(client: &Client, table: &str, body: &[u8], token: &str) -> miette::Result<()> {
    let name = table.replace('\\', "\\\\").replace('`', "\\`");
    let statement = format!("INSERT INTO `{name}` FORMAT ArrowStream");
    let parameters = [("query", &*statement), ("insert_deduplication_token", token)];
    let mut pauses = PAUSES.iter();
    loop {
        let reply = client.send(client.request(Method::POST, "/clickhouse/", &parameters), body);
        let may_pass = reply.as_ref().map_or(true, |reply| reply.status.is_server_error());
        match pauses.next().filter(|_| may_pass) {
            Some(pause) => std::thread::sleep(*pause),
            None => return reply?.accepted().map(drop),
        }
    }
}

fn encode(chunk: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut stream = StreamWriter::try_new(Vec::new(), chunk.schema_ref())?;
    stream.write(chunk)?;
    stream.into_inner()
}
