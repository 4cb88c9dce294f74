//! Where a command finds the data: in a running server, or in a directory that none is using.

use std::fs::{File, TryLockError};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};

use miette::ensure;

use crate::http::{self, Token};
use crate::remote::{CONNECT_LIMIT, Remote};
use crate::serve::DEFAULT_DATA_DIR;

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
    /// Certificates in PEM, to trust for an https URL instead of the system's
    #[arg(long, env = "PANEWISE_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The server's own variables say where the local one is.
    #[arg(long, hide = true, env = "PANEWISE_DATA_DIR", default_value = DEFAULT_DATA_DIR)]
    local_dir: PathBuf,
    #[arg(long, hide = true, env = "PANEWISE_LISTEN", default_value = http::DEFAULT_ADDRESS)]
    local_address: SocketAddr,
}

pub enum Place {
    Server(Remote),
    Directory(PathBuf),
}

impl Options {
    #[cfg(feature = "sql")]
    pub fn names_a_directory(&self) -> bool {
        self.data_dir.is_some()
    }

    /// Only a command that `may_create` is given a data directory where there is none.
    pub fn find(&self, may_create: bool) -> miette::Result<Place> {
        let server = |url: &str| {
            let token = self.token.read()?.into_iter().next();
            Remote::new(url, token, self.tls_ca.as_deref()).map(Place::Server)
        };
        if let Some(dir) = &self.data_dir {
            return directory(dir, may_create);
        }
        if let Some(url) = &self.url {
            return server(url);
        }
        let (dir, address) = (&self.local_dir, reachable(self.local_address));
        let is_served = match dir.exists() {
            true => is_locked(dir),
            false => TcpStream::connect_timeout(&address, CONNECT_LIMIT).is_ok(),
        };
        if is_served {
            return server(&address.to_string());
        }
        ensure!(
            may_create || dir.exists(),
            help = "give --url or --data-dir",
            "no server answers at {address}, and there is no directory {}",
            dir.display()
        );
        directory(dir, may_create)
    }
}

fn directory(path: &Path, may_create: bool) -> miette::Result<Place> {
    let shown = path.display();
    ensure!(may_create || path.join("manifest").exists(), "{shown} is not a data directory");
    ensure!(
        !is_locked(path),
        help = "reach the server that uses it with --url",
        "{shown} is in use"
    );
    Ok(Place::Directory(path.to_owned()))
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
