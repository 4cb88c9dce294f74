//! How a command reaches the data: a running server, or the same routes over a data directory.

use std::fs::{File, TryLockError};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, Request, StatusCode, request};
use miette::{IntoDiagnostic, WrapErr, bail, ensure, miette};

use crate::http::{self, InProcess, Token};
use crate::serve::DEFAULT_DATA_DIR;
use crate::service::Service;
use crate::terminal::printable;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(id = "client")]
#[command(next_help_heading = "Where")]
pub struct Options {
    /// A running server [default: the local one, unless ./panewise-data is there and not in use]
    #[arg(long, env = "PANEWISE_URL")]
    url: Option<String>,
    /// Work directly on this directory, which no server may be using
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    token: Token,
    /// The server's own variables say where the local one is.
    #[arg(long, hide = true, env = "PANEWISE_DATA_DIR", default_value = DEFAULT_DATA_DIR)]
    local_dir: PathBuf,
    #[arg(long, hide = true, env = "PANEWISE_LISTEN", default_value = http::DEFAULT_ADDRESS)]
    local_address: SocketAddr,
}

impl Options {
    pub fn names_a_directory(&self) -> bool {
        self.data_dir.is_some()
    }
}

pub enum Client {
    Server { url: String, token: Option<String>, agent: ureq::Agent },
    Directory { path: PathBuf, service: Arc<Service>, routes: InProcess },
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Client {
    /// Only a command that `may_create` makes a data directory where there is none.
    pub fn open(options: &Options, may_create: bool) -> miette::Result<Self> {
        if let Some(dir) = &options.data_dir {
            return Self::directory(dir, may_create);
        }
        if let Some(url) = &options.url {
            return Self::server(url, options);
        }
        let (dir, address) = (&options.local_dir, reachable(options.local_address));
        let is_served = match dir.exists() {
            true => is_locked(dir),
            false => TcpStream::connect_timeout(&address, CONNECT_LIMIT).is_ok(),
        };
        if is_served {
            return Self::server(&address.to_string(), options);
        }
        ensure!(
            may_create || dir.exists(),
            help = "give --url or --data-dir",
            "no server answers at {address}, and there is no directory {}",
            dir.display()
        );
        Self::directory(dir, may_create)
    }

    fn server(url: &str, options: &Options) -> miette::Result<Self> {
        let address = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
        ensure!(!address.contains("://"), "--url must start with http://");
        ensure!(
            !address.contains('@'),
            "give the token with --token-file or --token, not in --url"
        );
        // The token goes to the server that was named, and to no proxy or redirect.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.http_status_as_error(false).timeout_connect(Some(CONNECT_LIMIT));
        let token = options.token.read()?.map(|token| token.trim().to_owned());
        Ok(Self::Server { url: format!("http://{address}"), token, agent: config.build().into() })
    }

    fn directory(path: &Path, may_create: bool) -> miette::Result<Self> {
        let shown = path.display();
        ensure!(may_create || path.join("lock").exists(), "{shown} is not a data directory");
        if is_locked(path) {
            bail!(help = "reach the server that uses it with --url", "{shown} is in use");
        }
        let service = Service::open(path, None)?;
        Ok(Self::Directory { path: path.to_owned(), routes: InProcess::new(&service)?, service })
    }

    pub fn place(&self) -> String {
        match self {
            Self::Server { url, .. } => url.clone(),
            Self::Directory { path, .. } => path.display().to_string(),
        }
    }

    pub fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> request::Builder {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let request = Request::builder().method(method);
        match self {
            Self::Directory { .. } => request.uri(format!("{path}?{query}")),
            Self::Server { url, token, .. } => {
                let request = request.uri(format!("{url}{path}?{query}"));
                token.iter().fold(request, |request, token| {
                    request.header("authorization", format!("Bearer {token}"))
                })
            }
        }
    }

    /// An error means that no reply came, so the request may or may not have been carried out.
    pub fn send(&self, request: request::Builder, body: &[u8]) -> miette::Result<Reply> {
        let request =
            request.body(body).into_diagnostic().wrap_err("the URL or the token is not valid")?;
        match self {
            Self::Directory { routes, .. } => {
                routes.answer(request).map(|(status, body)| Reply { status, body })
            }
            Self::Server { url, agent, .. } => {
                let reply = agent.run(request).and_then(|mut reply| {
                    let body = reply.body_mut().with_config().limit(u64::MAX).read_to_vec()?;
                    Ok(Reply { status: reply.status(), body })
                });
                reply.map_err(|error| {
                    miette!(
                        help = "start `panewise serve`, or give --url or --data-dir",
                        "no answer from {url}: {error}"
                    )
                })
            }
        }
    }

    /// Does for a directory what a server would do by itself.
    pub fn maintain(&self) -> miette::Result<()> {
        let Self::Directory { service, .. } = self else { return Ok(()) };
        service.engine.maintain().into_diagnostic()
    }

    /// Spares the next start from replaying what was written.
    pub fn checkpoint(&self) -> miette::Result<()> {
        let Self::Directory { service, .. } = self else { return Ok(()) };
        service.engine.checkpoint().into_diagnostic().wrap_err("cannot write the last checkpoint")
    }
}

impl Reply {
    /// The body of a success, or else the server's cause.
    pub fn accepted(self) -> miette::Result<Vec<u8>> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        if self.status == StatusCode::UNAUTHORIZED {
            bail!(
                help = "give it with --token-file, --token or PANEWISE_TOKEN",
                "the server wants its token"
            );
        }
        let envelope = serde_json::from_slice::<serde_json::Value>(&self.body).unwrap_or_default();
        let text = String::from_utf8_lossy(&self.body);
        let cause = envelope["error"].as_str().unwrap_or(&text).trim();
        let lines: Vec<_> = cause.lines().map(printable).collect();
        bail!("{}", if cause.is_empty() { self.status.to_string() } else { lines.join("\n") })
    }
}

fn is_locked(dir: &Path) -> bool {
    File::open(dir.join("lock"))
        .is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
}

/// A server that listens on every address listens on loopback.
fn reachable(mut listen: SocketAddr) -> SocketAddr {
    match listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => listen.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => listen.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    listen
}
