//! The PostgreSQL listener, which starts and stops with the HTTP one and has its access rule.

use std::net::SocketAddr;
use std::sync::Arc;

use panewise_sql::Database;
use panewise_sql::postgres::{Passwords, Rules};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::access::{self, Access};
use super::{Options, Shutdown, listener};

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    rules: Rules,
}

impl Listener {
    pub fn bind(options: &Options, runtime: &Runtime) -> miette::Result<Option<Self>> {
        let Some(address) = options.pg_listen else { return Ok(None) };
        let rules = Rules {
            passwords: passwords(address, &options.access)?,
            tls: options.tls.acceptor("postgresql")?,
            time_limit: options.admission.time_limit(),
        };
        let (socket, address) = listener::bind(address, runtime)?;
        Ok(Some(Self { socket, address, rules }))
    }

    pub async fn serve(self, database: Arc<Database>, shutdown: Shutdown) {
        panewise_sql::postgres::serve(self.socket, database, self.rules, shutdown.requested())
            .await;
    }
}

fn passwords(address: SocketAddr, options: &access::Options) -> miette::Result<Option<Passwords>> {
    Ok(match Access::new(address.ip(), options)? {
        Access::Token(tokens) => Some(Box::new(move |password| tokens.right_of(password))),
        Access::Local | Access::Anyone => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_a_password() {
        let at = |address: &str| passwords(address.parse().unwrap(), &access::Options::default());
        assert!(at("127.0.0.1:5433").unwrap().is_none());
        assert!(at("0.0.0.0:5433").err().unwrap().to_string().contains("not a loopback address"));
    }
}
