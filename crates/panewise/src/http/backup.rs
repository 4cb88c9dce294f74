//! Sends a backup of the running server.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::Body;
use axum::http::Extensions;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};

use super::access;
use super::failure::{Failure, Kind};
use crate::backup::PATH;
use crate::service::Service;

const CHUNK_BYTES: usize = 256 << 10;
/// A backup keeps the room of removed files taken, so a client that stalls is cut off.
const STALL_LIMIT: Duration = Duration::from_secs(60);
static RUNNING: Semaphore = Semaphore::const_new(2);

pub fn send(service: &Service, caller: &Extensions) -> Result<Response, Failure> {
    access::require_write(caller, PATH)?;
    let busy = |_| Failure::new(Kind::Unavailable, "two backups are being sent already");
    let turn = RUNNING.try_acquire().map_err(busy)?;
    let backup = tokio::task::block_in_place(|| service.backup())
        .inspect_err(|error| tracing::error!("a backup failed: {error}"))
        .map_err(|error| Failure::new(Kind::Internal, error))?;
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        // A reply that ends early lacks the checksums, which tells the client.
        match backup.write(BufWriter::with_capacity(CHUNK_BYTES, Chunks(Some(sender)))) {
            Ok(()) => tracing::info!("a backup was sent"),
            Err(error) => tracing::warn!("a backup was cut off: {error}"),
        }
        drop(turn);
    });
    let chunks = futures::stream::poll_fn(move |context| chunks.poll_recv(context));
    let headers = [
        (CONTENT_TYPE, "application/x-tar"),
        (CONTENT_DISPOSITION, r#"attachment; filename="panewise.tar""#),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}

/// `None` after a failure, so that the writers around it do not wait again when they are dropped.
struct Chunks(Option<mpsc::Sender<io::Result<Bytes>>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sender = self.0.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let sending = sender.send_timeout(Ok(Bytes::copy_from_slice(bytes)), STALL_LIMIT);
        Handle::current().block_on(sending).map_err(|_| io::Error::other("the client is gone"))?;
        self.0 = Some(sender);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
