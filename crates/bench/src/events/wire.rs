//! The same requests from the same driver, to Panewise's PostgreSQL listener and to PostgreSQL.

use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use panewise::synthetic::Events;
use panewise_model::{Duration, Timestamp};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, NoTls, Row, SimpleQueryMessage, Statement};

use super::CREATE_IN_POSTGRES;
use crate::postgres::Postgres;
use crate::programs::Programs;
use crate::report::{median_millis, print_table};
use crate::system::{System, free_address};

const START: Timestamp = Timestamp::from_secs(1_704_067_200);
const ROWS_IN_AN_INSERT: u64 = 1_000;
const LARGE_RESULT: u64 = 100_000;
const AGGREGATION: &str = "SELECT service, count(*), sum(bytes) FROM events \
    WHERE ts >= $1 AND ts < $2 GROUP BY service ORDER BY service";
const TOTALS: &str = "SELECT count(*), sum(bytes), max(ts) FROM events";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 11)]
    seed: u64,
    /// The rows of one day, in whole thousands
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(LARGE_RESULT..=50_000_000))]
    rows: u64,
    /// Timed requests of each kind; the large result gets a twentieth as many
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..=50_000))]
    rounds: u64,
}

enum Request {
    Simple(String),
    /// The prepared aggregation, with its bounds.
    Bound([Timestamp; 2]),
    /// `SELECT 1` on a new connection.
    Connect,
}

struct Session {
    name: &'static str,
    url: String,
    client: Client,
    aggregation: Statement,
    runtime: Runtime,
    figures: Vec<(String, f64)>,
}

impl Session {
    /// Creates the table too.
    fn open(name: &'static str, url: String) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(connect(&url))?;
        runtime.block_on(client.batch_execute(CREATE_IN_POSTGRES))?;
        let bounds = [Type::TIMESTAMPTZ, Type::TIMESTAMPTZ];
        let aggregation = runtime.block_on(client.prepare_typed(AGGREGATION, &bounds))?;
        Ok(Self { name, url, client, aggregation, runtime, figures: Vec::new() })
    }

    /// The time ends when the driver has the last row, before the rows are made into lines.
    fn send(&self, request: &Request) -> Result<(std::time::Duration, Vec<String>)> {
        let Self { client, runtime, .. } = self;
        let started = Instant::now();
        let messages = match request {
            Request::Simple(sql) => runtime.block_on(client.simple_query(sql))?,
            Request::Connect => {
                let client = runtime.block_on(connect(&self.url))?;
                runtime.block_on(client.simple_query("SELECT 1"))?
            }
            Request::Bound(bounds) => {
                let since_epoch = |time: Timestamp| time.millis().unsigned_abs();
                let [from, to] =
                    bounds.map(|it| UNIX_EPOCH + std::time::Duration::from_millis(since_epoch(it)));
                let rows = runtime.block_on(client.query(&self.aggregation, &[&from, &to]))?;
                let elapsed = started.elapsed();
                return Ok((elapsed, rows.iter().map(binary_line).collect::<Result<_>>()?));
            }
        };
        Ok((started.elapsed(), messages.iter().filter_map(text_line).collect()))
    }
}

async fn connect(url: &str) -> Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

fn text_line(message: &SimpleQueryMessage) -> Option<String> {
    match message {
        SimpleQueryMessage::Row(row) => {
            Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join("\t"))
        }
        SimpleQueryMessage::CommandComplete(rows) => Some(format!("{rows} rows")),
        _ => None,
    }
}

fn binary_line(row: &Row) -> Result<String> {
    let (service, count, bytes): (&str, i64, i64) =
        (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    Ok(format!("{service}\t{count}\t{bytes}"))
}

/// Sends the request to each server, and gives their times if their answers are the same.
fn ask_both(sessions: &[Session; 2], request: &Request) -> Result<[std::time::Duration; 2]> {
    let send = |session: &Session| session.send(request).context(session.name);
    let ((ours, found), (theirs, expected)) = (send(&sessions[0])?, send(&sessions[1])?);
    let differing = found.iter().zip(&expected).find(|(a, b)| a != b);
    ensure!(!found.is_empty() && found == expected, "the answers differ: {differing:?}");
    Ok([ours, theirs])
}

/// One more request comes first, and is only checked.
fn time(
    sessions: &mut [Session; 2],
    name: &'static str,
    rounds: u64,
    mut request: impl FnMut(u64) -> Result<Request>,
) -> Result<()> {
    eprintln!("{name}");
    let times = (0..=rounds).map(|round| ask_both(sessions, &request(round)?));
    let times = times.collect::<Result<Vec<_>>>().context(name)?;
    for (side, session) in sessions.iter_mut().enumerate() {
        let timed = Vec::from_iter(times[1..].iter().map(|both| both[side]));
        session.figures.push((name.to_owned(), median_millis(&timed) * 1e3));
    }
    Ok(())
}

fn insert(events: &mut Events, rows: u64) -> Result<Request> {
    let batch = events.next_batch(rows as usize)?;
    let tuple = |row: usize| -> Result<String> {
        let literal = |column: &ArrayRef| -> Result<String> {
            let text = array_value_to_string(column, row)?;
            Ok(if column.data_type().is_numeric() { text } else { format!("'{text}'") })
        };
        let literals = batch.columns().iter().map(literal).collect::<Result<Vec<_>>>()?;
        Ok(format!("({})", literals.join(", ")))
    };
    let tuples = (0..batch.num_rows()).map(tuple).collect::<Result<Vec<_>>>()?;
    Ok(Request::Simple(format!("INSERT INTO events VALUES {}", tuples.join(", "))))
}

/// Each round has new bounds, so that no answer can be repeated.
fn hour(round: u64) -> [Timestamp; 2] {
    let from = START + Duration::from_secs(round as i64);
    [from, from + Duration::from_mins(60)]
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let postgres = Postgres::start(programs)?;
    let address = free_address()?;
    let listen = format!("--pg-listen={address}");
    let panewise = System::panewise_with(programs, "", &["--no-learning", listen.as_str()])?;
    // After `postgres`, whose shutdown waits for its clients to leave.
    let mut sessions = [
        Session::open("Panewise", format!("postgresql://ann@{address}/panewise"))?,
        Session::open("PostgreSQL", postgres.url.clone())?,
    ];
    postgres.run("CREATE INDEX ON events (ts)")?;

    let (inserts, rounds) = (args.rows / ROWS_IN_AN_INSERT, args.rounds);
    let rows = inserts * ROWS_IN_AN_INSERT;
    let mut events = Events::new(args.seed, rows, START);
    let mut first = events.clone();
    first.next_batch(LARGE_RESULT as usize)?;
    let large = format!("SELECT * FROM events WHERE ts <= '{}' ORDER BY ts", first.newest());

    let load = |_| insert(&mut events, ROWS_IN_AN_INSERT);
    time(&mut sessions, "`INSERT` of 1,000 rows", inserts - 1, load)?;
    postgres.tidy()?;
    panewise.process.settle()?;
    time(&mut sessions, "`SELECT 1`", rounds, |_| Ok(Request::Simple("SELECT 1".into())))?;
    time(&mut sessions, "Connecting, and `SELECT 1`", rounds, |_| Ok(Request::Connect))?;
    time(&mut sessions, "An hour by service", rounds, |round| {
        let [from, to] = hour(round).map(|bound| format!("'{bound}'"));
        Ok(Request::Simple(AGGREGATION.replace("$1", &from).replace("$2", &to)))
    })?;
    time(&mut sessions, "The same, prepared", rounds, |round| Ok(Request::Bound(hour(round))))?;
    let select = |_| Ok(Request::Simple(large.clone()));
    time(&mut sessions, "A result of 100,000 rows", rounds.div_ceil(20), select)?;
    time(&mut sessions, "`INSERT` of one row", rounds, |_| insert(&mut events, 1))?;
    ask_both(&sessions, &Request::Simple(TOTALS.into())).context(TOTALS)?;

    println!("\nMedian µs, {rows} rows; every answer is PostgreSQL's");
    print_table(&sessions.map(|session| (session.name, session.figures)));
    Ok(())
}
