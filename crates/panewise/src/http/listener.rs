//! Accepts HTTP connections, with TLS or without, and lets a busy request see that its client left.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use miette::{IntoDiagnostic, WrapErr};
use panewise_engine::Deadline;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{Options, Shutdown};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// The first byte of a TLS connection.
const HANDSHAKE_RECORD: u8 = 22;
const USE_TLS: &str = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\
    \r\nthis port speaks TLS: use https://\n";

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    tls: Option<TlsAcceptor>,
    idle_limit: Option<Duration>,
    time_limit: Option<Duration>,
}

/// The client of one connection.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    socket: Weak<Mutex<TcpStream>>,
    time_limit: Option<Duration>,
}

/// With the port that the system chose, if it was left to.
pub fn bind(address: SocketAddr, runtime: &Runtime) -> miette::Result<(TcpListener, SocketAddr)> {
    let socket = (runtime.block_on(TcpListener::bind(address)).into_diagnostic())
        .wrap_err_with(|| format!("cannot listen on {address}"))?;
    let address = socket.local_addr().into_diagnostic()?;
    Ok((socket, address))
}

impl Listener {
    pub fn bind(options: &Options, runtime: &Runtime) -> miette::Result<Self> {
        let (tls, time_limit) = (options.tls.acceptor("http/1.1")?, options.admission.time_limit());
        let (socket, address) = bind(options.listen, runtime)?;
        Ok(Self { socket, address, tls, idle_limit: options.admission.idle_limit(), time_limit })
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.tls.is_some() { "s" } else { "" }, self.address)
    }

    /// Until the shutdown, and then until the open requests are answered.
    pub async fn serve(mut self, routes: Router, shutdown: &Shutdown) {
        let (mut connections, mut requested) = (JoinSet::new(), pin!(shutdown.clone().requested()));
        loop {
            let (stream, address) = tokio::select! {
                () = &mut requested => break,
                Some(_) = connections.join_next() => continue,
                accepted = axum::serve::Listener::accept(&mut self.socket) => accepted,
            };
            if let Err(error) = configure(&stream, self.idle_limit) {
                tracing::debug!("cannot set the options of a socket: {error}");
            }
            let socket = Socket(Arc::new(Mutex::new(stream)));
            let peer =
                Peer { address, socket: Arc::downgrade(&socket.0), time_limit: self.time_limit };
            let (tls, idle_limit) = (self.tls.clone(), self.idle_limit);
            let (routes, shutdown) = (routes.clone(), shutdown.clone());
            connections.spawn(async move {
                let conversation = async {
                    let stream = match tls {
                        None => Box::new(socket),
                        Some(tls) => {
                            tokio::time::timeout(HANDSHAKE_LIMIT, shake_hands(socket, tls))
                                .await??
                        }
                    };
                    let ended = converse(stream, peer, idle_limit, routes, shutdown).await;
                    ended.map_err(io::Error::other)
                };
                if let Err(error) = conversation.await {
                    tracing::debug!("the connection of {address} broke: {error}");
                }
            });
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }
}

fn configure(stream: &TcpStream, idle_limit: Option<Duration>) -> io::Result<()> {
    // A client that stops reading would hold its reply for ever.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_user_timeout(idle_limit)?;
    stream.set_nodelay(true)
}

async fn converse(
    stream: Box<dyn Duplex>,
    peer: Peer,
    idle_limit: Option<Duration>,
    routes: Router,
    shutdown: Shutdown,
) -> hyper::Result<()> {
    let answer = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        routes.clone().oneshot(request)
    });
    let mut protocol = http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(idle_limit);
    let mut connection = pin!(protocol.serve_connection(TokioIo::new(stream), answer));
    tokio::select! {
        biased;
        ended = connection.as_mut() => return ended,
        () = shutdown.requested() => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}

async fn shake_hands(mut socket: Socket, tls: TlsAcceptor) -> io::Result<Box<dyn Duplex>> {
    let mut first = [0];
    let peek = |context: &mut Context<'_>| {
        socket.0.lock().poll_peek(context, &mut ReadBuf::new(&mut first))
    };
    std::future::poll_fn(peek).await?;
    if first == [HANDSHAKE_RECORD] {
        return Ok(Box::new(tls.accept(socket).await?));
    }
    socket.write_all(USE_TLS.as_bytes()).await?;
    socket.shutdown().await?;
    // To close with the request unread would reset the connection, and lose the reply.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
    Err(io::Error::other("it spoke plain text"))
}

impl Peer {
    /// For a request that starts now.
    pub fn deadline(&self) -> Deadline {
        let socket = Weak::clone(&self.socket);
        Deadline::new(self.time_limit, move || {
            let Some(socket) = socket.upgrade() else { return true };
            let readiness = socket.lock().ready(Interest::READABLE).now_or_never();
            readiness.is_some_and(|ready| ready.is_ok_and(|ready| ready.is_read_closed()))
        })
    }
}

/// A query runs on its connection's own task, which saves two switches of thread. Meanwhile that
/// task cannot watch the socket, so the query gets a share of it.
struct Socket(Arc<Mutex<TcpStream>>);

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}
