//! The PostgreSQL listener, which starts and stops with the HTTP one and has its access rule.

use std::net::SocketAddr;
use std::sync::Arc;

use miette::{IntoDiagnostic, WrapErr};
use panewise_sql::Database;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::access::{self, Access};
use super::{Options, Shutdown};

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    token: Option<String>,
}

impl Listener {
    pub fn bind(options: &Options, runtime: &Runtime) -> miette::Result<Option<Self>> {
        let Some(address) = options.pg_listen else { return Ok(None) };
        let token = password(address, &options.access)?;
        let socket = (runtime.block_on(TcpListener::bind(address)).into_diagnostic())
            .wrap_err_with(|| format!("cannot listen on {address}"))?;
        Ok(Some(Self { address: socket.local_addr().into_diagnostic()?, socket, token }))
    }

    pub async fn serve(self, database: Arc<Database>, shutdown: Shutdown) {
        panewise_sql::postgres::serve(self.socket, database, self.token, shutdown.requested())
            .await;
    }
}

fn password(address: SocketAddr, options: &access::Options) -> miette::Result<Option<String>> {
    Ok(match Access::new(address.ip(), options)? {
        Access::Token(token) => Some(token),
        Access::Local | Access::Anyone => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_a_password() {
        let at = |address: &str| password(address.parse().unwrap(), &access::Options::default());
        assert_eq!(at("127.0.0.1:5433").unwrap(), None);
        assert!(at("0.0.0.0:5433").unwrap_err().to_string().contains("not a loopback address"));
    }
}
