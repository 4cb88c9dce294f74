//! Passes each client's messages to a session of its own at the origin, and the replies back.
//!
//! Only a simple query outside a transaction is ever changed. The session is asked first whether it
//! is like the one that fills views, so no way of changing a role or a setting needs to be known.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, ReadHalf, WriteHalf,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use super::wire::{self, ASKS_FOR_SASL, Stream, message, read_body, read_head};
use super::{Door, Postgres, probe};
use crate::count;
use crate::sql::MOST_STATEMENT_BYTES;
use crate::tables::{Outcome, Tables};
use crate::upstream::MOST_REPLY_BYTES;

const GREETING_LIMIT: Duration = Duration::from_secs(30);
/// So much of the reply to a changed query is held back, in case it ends in an error.
const MOST_HELD_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 32 << 10;
const CANCELLED: &str = "57014";

type Reader = BufReader<ReadHalf<Stream>>;
type Writer = BufWriter<WriteHalf<Stream>>;

#[derive(Clone, Copy, PartialEq)]
enum Handling {
    Pass,
    /// Passed on unless it fails.
    Hold,
    Keep,
}

#[derive(Default)]
struct Ending {
    has_failed: bool,
    is_passed_on: bool,
    first_row: Option<Bytes>,
}

/// What the two directions know of each other.
struct Turn {
    /// Requests that the origin has not yet ended with `ReadyForQuery`. Starting up is the first.
    open: u64,
    is_in_transaction: bool,
    awaited: Option<(Handling, oneshot::Sender<Ending>)>,
}

impl Tables<Postgres> {
    pub async fn relay(self: Arc<Self>, listener: TcpListener, door: Door) {
        let door = Arc::new(door);
        loop {
            let (tables, door) = (Arc::clone(&self), Arc::clone(&door));
            match listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(async move {
                    if let Err(error) = tables.attend(client, &door).await {
                        tracing::debug!("a PostgreSQL connection has ended: {error}");
                    }
                })),
                Err(error) => {
                    tracing::warn!("cannot accept a PostgreSQL connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn attend(&self, client: TcpStream, door: &Door) -> io::Result<()> {
        let greeting =
            tokio::time::timeout(GREETING_LIMIT, door.greet(client, &self.system.address));
        let Some((client, origin)) = greeting.await?? else { return Ok(()) };
        let halves = |stream: Stream| {
            let (reader, writer) = tokio::io::split(stream);
            (
                BufReader::with_capacity(BUFFER_BYTES, reader),
                BufWriter::with_capacity(BUFFER_BYTES, writer),
            )
        };
        let ((from_client, to_client), (from_origin, to_origin)) =
            (halves(client), halves(Box::new(origin)));
        let turn = Mutex::new(Turn { open: 1, is_in_transaction: false, awaited: None });
        tokio::select! {
            outcome = self.requests(from_client, to_origin, &turn) => outcome,
            outcome = replies(from_origin, to_client, &turn) => outcome,
        }
    }

    async fn requests(
        &self,
        mut from: Reader,
        mut to: Writer,
        turn: &Mutex<Turn>,
    ) -> io::Result<()> {
        let mut is_unsynced = false;
        loop {
            let (tag, length) = read_head(&mut from).await?;
            let is_idle = {
                let turn = turn.lock();
                turn.open == 0 && !turn.is_in_transaction && !is_unsynced
            };
            is_unsynced = b"PBDEC".contains(&tag) || (is_unsynced && !b"QS".contains(&tag));
            if tag == b'Q' && is_idle && length <= MOST_STATEMENT_BYTES {
                let text = read_body(&mut from, length, length).await?;
                self.query(&text, &mut to, turn).await?;
            } else {
                turn.lock().open += u64::from(b"QSF".contains(&tag));
                if b"QE".contains(&tag) {
                    count(&self.tally.forwarded);
                }
                pass(tag, length, &mut from, &mut to).await?;
            }
            if from.buffer().is_empty() || tag == b'X' {
                to.flush().await?;
            }
        }
    }

    async fn query(&self, text: &[u8], to: &mut Writer, turn: &Mutex<Turn>) -> io::Result<()> {
        let sql = text.strip_suffix(b"\0").and_then(|sql| str::from_utf8(sql).ok());
        let is_known = self.system.identity.get().is_some();
        let sql = match sql.filter(|sql| self.has_candidates(sql)) {
            // Nothing is known of the fills before the first, and demand is what leads to that.
            Some(sql) if !is_known || self.is_like_fills(to, turn).await? => sql,
            _ => {
                count(&self.tally.forwarded);
                turn.lock().open += 1;
                return to.write_all(&message(b'Q', text)).await;
            }
        };
        let statement = self.rewrite(sql).await;
        if let Some((rewritten, _)) = statement.rewritten.as_ref().filter(|_| is_known) {
            let (ending, took) = ask(rewritten, Handling::Hold, to, turn).await?;
            if ending.is_passed_on {
                self.note_statement(&statement, Outcome::Served(took));
                return Ok(());
            }
            self.note_statement(&statement, Outcome::Failed);
        }
        count(&self.tally.forwarded);
        let (ending, took) = ask(sql, Handling::Pass, to, turn).await?;
        if !ending.has_failed {
            self.note_statement(&statement, Outcome::Forwarded(took));
        }
        Ok(())
    }

    async fn is_like_fills(&self, to: &mut Writer, turn: &Mutex<Turn>) -> io::Result<bool> {
        let (ending, _) = ask(&probe(), Handling::Keep, to, turn).await?;
        Ok(ending.first_row.and_then(wire::values).as_ref() == self.system.identity.get())
    }
}

async fn ask(
    sql: &str,
    handling: Handling,
    to: &mut Writer,
    turn: &Mutex<Turn>,
) -> io::Result<(Ending, Duration)> {
    let (started, (sender, ending)) = (Instant::now(), oneshot::channel());
    {
        let mut turn = turn.lock();
        (turn.open, turn.awaited) = (turn.open + 1, Some((handling, sender)));
    }
    to.write_all(&message(b'Q', &[sql.as_bytes(), b"\0"].concat())).await?;
    to.flush().await?;
    Ok((ending.await.map_err(io::Error::other)?, started.elapsed()))
}

/// A message of any length, without holding it.
async fn pass(tag: u8, length: usize, from: &mut Reader, to: &mut Writer) -> io::Result<()> {
    to.write_all(&wire::head(tag, length)).await?;
    let mut rest = from.take(length as u64);
    while rest.limit() > 0 {
        let piece = rest.fill_buf().await?;
        let taken = piece.len();
        if taken == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        to.write_all(piece).await?;
        rest.consume(taken);
    }
    Ok(())
}

async fn replies(mut from: Reader, mut to: Writer, turn: &Mutex<Turn>) -> io::Result<()> {
    let (mut held, mut ending) = (Vec::new(), Ending::default());
    loop {
        let (tag, length) = read_head(&mut from).await?;
        let mut handling = turn.lock().awaited.as_ref().map_or(Handling::Pass, |(it, _)| *it);
        if handling == Handling::Hold && !ending.has_failed && held.len() + length > MOST_HELD_BYTES
        {
            ending.is_passed_on = true;
            to.write_all(&std::mem::take(&mut held)).await?;
        }
        // Notifications and reports of settings belong to the session, and not to a reply.
        if ending.is_passed_on || b"AS".contains(&tag) {
            handling = Handling::Pass;
        }
        if handling == Handling::Pass && !b"REZ".contains(&tag) {
            pass(tag, length, &mut from, &mut to).await?;
        } else {
            let body = read_body(&mut from, length, MOST_REPLY_BYTES).await?;
            let body = if tag == b'R' { without_channel_binding(body) } else { body };
            held.extend(message(tag, &body));
            match tag {
                b'D' => _ = ending.first_row.get_or_insert(body.clone()),
                b'E' if wire::error_field(&body, b'V') != "ERROR" => handling = Handling::Pass,
                b'E' if handling == Handling::Hold
                    && wire::error_field(&body, b'C') == CANCELLED =>
                {
                    (handling, ending.is_passed_on) = (Handling::Pass, true);
                }
                b'E' => ending.has_failed = true,
                b'Z' if handling == Handling::Hold && !ending.has_failed => {
                    (handling, ending.is_passed_on) = (Handling::Pass, true);
                }
                _ => {}
            }
            if tag == b'Z' {
                let (mut turn, ending) = (turn.lock(), std::mem::take(&mut ending));
                (turn.open, turn.is_in_transaction) =
                    (turn.open.saturating_sub(1), body != b"I"[..]);
                turn.awaited.take().map(|(_, sender)| sender.send(ending));
            }
            if handling == Handling::Pass {
                to.write_all(&held).await?;
            }
            if handling == Handling::Pass || tag == b'Z' {
                held.clear();
                held.shrink_to(BUFFER_BYTES);
            }
        }
        if from.buffer().is_empty() {
            to.flush().await?;
        }
    }
}

/// The client's channel is not the origin's, so it cannot bind its password to that.
fn without_channel_binding(body: Bytes) -> Bytes {
    let code = ASKS_FOR_SASL.to_be_bytes();
    let Some(mechanisms) = body.strip_prefix(&code) else { return body };
    let kept =
        mechanisms.split_inclusive(|byte| *byte == 0).filter(|name| !name.ends_with(b"-PLUS\0"));
    code.into_iter().chain(kept.flatten().copied()).collect()
}
