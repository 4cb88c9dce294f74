//! From a new socket to a session: the startup packet, the password and the greeting.

use std::io;
use std::os::fd::AsFd;

use datafusion_postgres::pgwire::api::auth::protocol_negotiation;
use datafusion_postgres::pgwire::api::{ClientInfo, PgWireConnectionState, PidSecretKeyGenerator};
use datafusion_postgres::pgwire::messages::startup::{Authentication, BackendKeyData};
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use datafusion_postgres::pgwire::tokio::server::negotiate_tls;
use panewise_model::Right;
use tokio::net::TcpStream;
use tokio::sync::SemaphorePermit;

use super::backend::Backend;
use super::connection::Connection;
use super::failure::{Failure, code};
use super::settings::Settings;
use super::wire::Wire;
use super::{MAX_CONNECTIONS, Server};

const MAX_STARTUP_BYTES: usize = 16 << 10;

/// `None` if the client was refused, or came only to cancel another's statement.
pub async fn greet(stream: TcpStream, server: &Server) -> io::Result<Option<Connection<'_>>> {
    // The codec owns the stream, and a busy statement must still see it close.
    let watched = TcpStream::from_std(stream.as_fd().try_clone_to_owned()?.into())?;
    let Some(mut wire) = negotiate_tls(stream, server.rules.tls.clone()).await?.map(Wire) else {
        return Ok(None);
    };
    let (settings, right, seat) = match admit(&mut wire, server).await {
        Ok(Some(admitted)) => admitted,
        Ok(None) => return Ok(None),
        Err(refusal) => return wire.close_with(refusal).await.map(|()| None),
    };
    let (process, key) = server.cancel_keys.generate(&wire.0);
    let (cancel, registration) = server.cancels.register(process, key.clone());
    wire.put(PgWireBackendMessage::Authentication(Authentication::Ok)).await?;
    wire.put(PgWireBackendMessage::BackendKeyData(BackendKeyData::new(process, key))).await?;
    wire.0.set_state(PgWireConnectionState::ReadyForQuery);
    let backend = Backend::new(server, settings, right, cancel, watched);
    Ok(Some(Connection::new(wire, backend, (seat, registration))))
}

async fn admit<'a>(
    wire: &mut Wire,
    server: &'a Server,
) -> Result<Option<(Settings, Right, SemaphorePermit<'a>)>, Failure> {
    let startup = match wire.receive(MAX_STARTUP_BYTES).await? {
        Some(PgWireFrontendMessage::Startup(startup)) => startup,
        Some(PgWireFrontendMessage::CancelRequest(request)) => {
            server.cancels.cancel(request.pid, &request.secret_key).await;
            return Ok(None);
        }
        _ => return Ok(None),
    };
    let negotiated = protocol_negotiation(&mut wire.0, &startup).await;
    negotiated.map_err(|error| Failure::new(code::FEATURE_NOT_SUPPORTED, error))?;

    if server.rules.tls.is_some() && !wire.0.is_secure() {
        let refusal = Failure::new(code::INVALID_AUTHORIZATION_SPECIFICATION, "TLS is required");
        return Err(refusal.hint("Connect with sslmode=require or verify-full."));
    }
    let mut right = Right::Write;
    if let Some(right_of) = &server.rules.passwords {
        wire.0.set_state(PgWireConnectionState::AuthenticationInProgress);
        wire.put(PgWireBackendMessage::Authentication(Authentication::CleartextPassword)).await?;
        wire.flush().await?;
        let offered = match wire.receive(MAX_STARTUP_BYTES).await? {
            Some(PgWireFrontendMessage::PasswordMessageFamily(reply)) => reply.into_password().ok(),
            Some(_) => None,
            None => return Ok(None),
        };
        right = offered.and_then(|it| right_of(it.password.as_bytes())).ok_or_else(|| {
            let refusal = Failure::new(code::INVALID_PASSWORD, "password authentication failed");
            refusal.hint("The password is the server's token.")
        })?;
    }
    let seat = server.seats.try_acquire().map_err(|_| {
        Failure::new(
            code::TOO_MANY_CONNECTIONS,
            format!("{MAX_CONNECTIONS} clients are connected already"),
        )
    })?;
    Ok(Some((Settings::at_startup(&startup.parameters)?, right, seat)))
}
