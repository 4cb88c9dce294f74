//! PostgreSQL's messages, and a session of Panewise's own.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::Address;
use crate::OriginError;
use crate::sql::Table;
use crate::tables::{Result, unsuited, unusable};
use crate::upstream::MOST_REPLY_BYTES;

/// Longer than the server's own limit, so that it ends the statement first.
const EXCHANGE_LIMIT: Duration = Duration::from_secs(70);
const LOGIN_LIMIT: Duration = Duration::from_secs(10);
pub const ASKS_FOR_SASL: u32 = 10;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

impl From<io::Error> for OriginError {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

/// With keepalives, as libpq and the server have them. Without, a client that has vanished would
/// hold its session and its locks for ever.
pub fn tune(socket: &TcpStream) -> io::Result<()> {
    socket2::SockRef::from(socket).set_keepalive(true)?;
    socket.set_nodelay(true)
}

pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a message is malformed or too long")
}

/// A message's tag, and the length of its body.
pub async fn read_head(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, usize)> {
    let (tag, length) = (from.read_u8().await?, from.read_u32().await?);
    Ok((tag, length.checked_sub(4).ok_or_else(malformed)? as usize))
}

pub async fn read_body(
    from: &mut (impl AsyncRead + Unpin),
    length: usize,
    most: usize,
) -> io::Result<Bytes> {
    let mut body = vec![0; (length <= most).then_some(length).ok_or_else(malformed)?];
    from.read_exact(&mut body).await.map(|_| body.into())
}

pub fn head(tag: u8, length: usize) -> [u8; 5] {
    let [a, b, c, d] = (length as u32 + 4).to_be_bytes();
    [tag, a, b, c, d]
}

pub fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&head(tag, body.len()), body].concat()
}

pub fn take_text(body: &mut Bytes) -> Option<String> {
    let text = body.split_to(body.iter().position(|byte| *byte == 0)?);
    body.advance(1);
    String::from_utf8(text.into()).ok()
}

/// The values of a `DataRow`.
pub fn values(mut body: Bytes) -> Option<Vec<Option<String>>> {
    let count = body.try_get_u16().ok()?;
    let mut value = || match usize::try_from(body.try_get_i32().ok()?) {
        Ok(length) if length <= body.len() => {
            String::from_utf8(body.split_to(length).into()).ok().map(Some)
        }
        Ok(_) => None,
        Err(_) => Some(None),
    };
    (0..count).map(|_| value()).collect()
}

/// A field of an `ErrorResponse`.
pub fn error_field(body: &[u8], code: u8) -> String {
    let field = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[code]));
    String::from_utf8_lossy(field.unwrap_or_default()).into_owned()
}

fn refusal(body: &[u8]) -> OriginError {
    let (state, cause) = (error_field(body, b'C'), error_field(body, b'M'));
    match state.get(..2).unwrap_or_default() {
        // The statement or the data is at fault, or else it is too large or took too long.
        "0A" | "22" | "42" => unsuited(cause),
        "54" => unusable(cause),
        _ if state == "57014" => unusable(cause),
        _ => OriginError::Unreachable(cause),
    }
}

pub struct Session {
    pub stream: BufReader<Stream>,
    /// False from a request's start until its reply has ended.
    pub is_ready: bool,
}

impl Session {
    /// Up to and with the message that accepts the configured user.
    pub async fn log_in(address: &Address, more: &[(String, String)]) -> Result<Self> {
        let mut session =
            Self { stream: BufReader::new(address.connect().await?), is_ready: false };
        let own = [("user", address.user.as_str()), ("database", address.database.as_str())];
        let (mut out, mut scram) = (BytesMut::new(), None);
        frontend::startup_message(
            more.iter().map(|(name, value)| (&**name, &**value)).chain(own),
            &mut out,
        )?;
        let dialogue = async {
            let mut is_trusted = true;
            loop {
                session.send(&out.split()).await?;
                let mut body = match session.receive().await? {
                    (b'R', body) => body,
                    (b'E', body) => return Err(OriginError::Unreachable(error_field(&body, b'M'))),
                    _ => continue,
                };
                match (body.try_get_u32().map_err(unusable)?, &mut scram) {
                    (0, _) if is_trusted => return Ok(()),
                    (3, _) => frontend::password_message(&address.password, &mut out)?,
                    (5, _) => {
                        let salt = body.try_get_u32().map_err(unusable)?.to_be_bytes();
                        let hash = md5_hash(address.user.as_bytes(), &address.password, salt);
                        frontend::password_message(hash.as_bytes(), &mut out)?;
                    }
                    (ASKS_FOR_SASL, scram) => {
                        let scram = scram.insert(ScramSha256::new(
                            &address.password,
                            ChannelBinding::unsupported(),
                        ));
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut out)?;
                        is_trusted = false;
                    }
                    (11, Some(scram)) => {
                        scram.update(&body)?;
                        frontend::sasl_response(scram.message(), &mut out)?;
                    }
                    (12, Some(scram)) => is_trusted = scram.finish(&body).map(|()| true)?,
                    _ => return Err(unusable("it asks for something else than a password")),
                }
            }
        };
        tokio::time::timeout(LOGIN_LIMIT, dialogue).await.map_err(io::Error::from)??;
        Ok(session)
    }

    /// It only reads, gives way to locks, and prints doubles in full.
    pub async fn open(address: &Address) -> Result<Self> {
        let more = [("application_name", "panewise"), ("client_encoding", "UTF8")];
        let mut session =
            Self::log_in(address, &more.map(|(a, b)| (a.to_owned(), b.to_owned()))).await?;
        session.exchange(&[], b'D').await?;
        let settings = "SET statement_timeout = '60s'; SET lock_timeout = '2s'; SET jit = off; \
            SET extra_float_digits = 3; SET default_transaction_read_only = on";
        session.select(settings).await.map(|_| session)
    }

    pub async fn select(&mut self, sql: &str) -> Result<Table> {
        let mut request = BytesMut::new();
        frontend::query(sql, &mut request)?;
        let rows = self.exchange(&request, b'D').await?.into_iter().map(values);
        rows.collect::<Option<_>>().ok_or_else(|| malformed().into())
    }

    /// Each column's name, type and type modifier. Nothing is run.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<(String, u32, i32)>> {
        let mut request = BytesMut::new();
        frontend::parse("", sql, [], &mut request)?;
        frontend::describe(b'S', "", &mut request)?;
        frontend::sync(&mut request);
        let mut body = self.exchange(&request, b'T').await?.pop().unwrap_or_default();
        let count = body.try_get_u16().map_err(unusable)?;
        let mut column = || {
            let name = take_text(&mut body).filter(|_| body.len() >= 18)?;
            let mut rest = body.split_to(18).slice(6..);
            Some((name, rest.get_u32(), rest.slice(2..).get_i32()))
        };
        (0..count).map(|_| column()).collect::<Option<_>>().ok_or_else(|| malformed().into())
    }

    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    async fn receive(&mut self) -> io::Result<(u8, Bytes)> {
        let (tag, length) = read_head(&mut self.stream).await?;
        Ok((tag, read_body(&mut self.stream, length, MOST_REPLY_BYTES).await?))
    }

    /// The bodies of the reply's messages with that tag, unless it has an error anywhere.
    async fn exchange(&mut self, request: &[u8], wanted: u8) -> Result<Vec<Bytes>> {
        self.is_ready = false;
        let exchange = async {
            self.send(request).await?;
            let (mut outcome, mut room) = (Ok(Vec::new()), MOST_REPLY_BYTES);
            loop {
                match (self.receive().await, &mut outcome) {
                    (Ok((b'Z', _)), _) => break,
                    (Ok((b'E', body)), _) => outcome = Err(refusal(&body)),
                    (Ok((tag, body)), Ok(bodies)) if tag == wanted => {
                        room = room
                            .checked_sub(body.len())
                            .ok_or_else(|| unusable("it is too long"))?;
                        bodies.push(body);
                    }
                    (Ok(_), _) => {}
                    (Err(error), _) => return outcome.and(Err(error.into())),
                }
            }
            self.is_ready = true;
            outcome
        };
        tokio::time::timeout(EXCHANGE_LIMIT, exchange).await.map_err(io::Error::from)?
    }
}
