//! A client's first messages, up to a connection to the origin that stands for it.

use std::io;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::Address;
use super::wire::{Session, Stream, malformed, message, read_body, read_head, take_text, tune};

const MOST_STARTUP_BYTES: usize = 16 << 10;
/// 3.0, with which Panewise logs in.
const VERSION: u32 = 3 << 16;
const CANCEL: u32 = 80_877_102;
const ASKS_FOR_TLS: u32 = 80_877_103;
const ASKS_FOR_GSS: u32 = 80_877_104;

type IsToken = dyn Fn(&[u8]) -> bool + Send + Sync;

/// How clients come in.
#[derive(Default)]
pub struct Door {
    /// With one, a token is the only password, and stands for the configured user. Without one,
    /// each client logs in to the origin itself.
    pub is_token: Option<Box<IsToken>>,
    /// With one, every client must use TLS.
    pub tls: Option<TlsAcceptor>,
}

async fn say(to: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}

async fn refuse<T>(client: &mut Stream, state: &str, cause: &str) -> io::Result<Option<T>> {
    let fields = format!("SFATAL\0VFATAL\0C{state}\0M{cause}\0\0");
    say(client, &message(b'E', fields.as_bytes())).await.map(|()| None)
}

impl Door {
    /// The client and the origin; `None` if it was refused, or came only to cancel.
    pub(super) async fn greet(
        &self,
        client: TcpStream,
        address: &Address,
    ) -> io::Result<Option<(Stream, BufReader<Stream>)>> {
        tune(&client)?;
        let (mut client, mut tls) = (Box::new(client) as Stream, self.tls.as_ref());
        let (code, length, body) = loop {
            let length = client.read_u32().await?;
            let body =
                read_body(&mut client, length.saturating_sub(4) as usize, MOST_STARTUP_BYTES)
                    .await?;
            match (body.clone().try_get_u32().map_err(|_| malformed())?, tls) {
                (ASKS_FOR_TLS, Some(acceptor)) => {
                    say(&mut client, b"S").await?;
                    (client, tls) = (Box::new(acceptor.accept(client).await?), None);
                }
                (ASKS_FOR_TLS | ASKS_FOR_GSS, _) => say(&mut client, b"N").await?,
                (code, _) => break (code, length, body),
            }
        };
        if tls.is_some() && code != CANCEL {
            return refuse(&mut client, "28000", "this server takes only TLS connections").await;
        }
        let origin = match &self.is_token {
            Some(is_token) if code != CANCEL => {
                let parameters = parameters(body.slice(4..));
                let Some(mut parameters) = parameters.filter(|_| code >> 16 == VERSION >> 16)
                else {
                    let cause = "the startup message must be of protocol 3, and in UTF-8";
                    return refuse(&mut client, "08P01", cause).await;
                };
                negotiate(&mut client, code, &mut parameters).await?;
                if !presents(&mut client, is_token).await? {
                    return refuse(&mut client, "28P01", "password authentication failed").await;
                }
                match Session::log_in(address, &parameters).await {
                    Ok(session) => say(&mut client, &message(b'R', &[0; 4]))
                        .await
                        .map(|()| Ok(session.stream))?,
                    Err(error) => Err(error),
                }
            }
            _ => match address.connect().await {
                Ok(mut origin) => {
                    say(&mut origin, &[&length.to_be_bytes(), &body[..]].concat()).await?;
                    Ok(BufReader::new(origin))
                }
                Err(error) => Err(error.into()),
            },
        };
        match origin {
            // A client takes the closing for the sign that its request has been seen.
            Ok(mut origin) if code == CANCEL => Ok(origin.read_u8().await.ok().and(None)),
            Ok(origin) => Ok(Some((client, origin))),
            Err(error) => refuse(&mut client, "08006", &error.to_string()).await,
        }
    }
}

/// Takes out the options of the protocol, and tells the client that it has none of them.
async fn negotiate(
    client: &mut Stream,
    version: u32,
    parameters: &mut Vec<(String, String)>,
) -> io::Result<()> {
    let options = Vec::from_iter(parameters.extract_if(.., |(name, _)| name.starts_with("_pq_.")));
    if version == VERSION && options.is_empty() {
        return Ok(());
    }
    let mut body = [VERSION, options.len() as u32].map(u32::to_be_bytes).concat();
    body.extend(options.iter().flat_map(|(name, _)| name.bytes().chain([0])));
    say(client, &message(b'v', &body)).await
}

async fn presents(client: &mut Stream, is_token: &IsToken) -> io::Result<bool> {
    say(client, &message(b'R', &3_u32.to_be_bytes())).await?;
    let (tag, length) = read_head(client).await?;
    let password = read_body(client, length, MOST_STARTUP_BYTES).await?;
    Ok(tag == b'p' && password.strip_suffix(b"\0").is_some_and(is_token))
}

/// All but those that say who logs in, and to what.
fn parameters(mut body: Bytes) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    while body.first() != Some(&0) {
        pairs.push((take_text(&mut body)?, take_text(&mut body)?));
    }
    pairs.retain(|(name, _)| !matches!(name.as_str(), "user" | "database" | "replication"));
    Some(pairs)
}
