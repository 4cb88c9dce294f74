//! A connection's messages, in and out.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use datafusion_postgres::pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use datafusion_postgres::pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec};
use futures::{SinkExt, StreamExt};
use tokio_util::codec::Framed;

use super::failure::{Failure, code};
use crate::untrusted;

pub struct Wire(pub Framed<MaybeTls, PgWireMessageServerCodec<()>>);

impl Wire {
    /// `None` when the client has gone. After a failure the stream cannot be read further.
    pub async fn receive(
        &mut self,
        limit: usize,
    ) -> Result<Option<PgWireFrontendMessage>, Failure> {
        let malformed = |_| Failure::new(code::PROTOCOL_VIOLATION, "the message is malformed");
        poll_fn(|context| {
            match untrusted::decode(|| Ok(self.0.poll_next_unpin(context)), malformed)? {
                Poll::Ready(message) => {
                    let message = message.transpose();
                    Poll::Ready(
                        message.map_err(|error| Failure::new(code::PROTOCOL_VIOLATION, error)),
                    )
                }
                // The codec itself would buffer a gigabyte.
                Poll::Pending if self.0.read_buffer().len() > limit => {
                    let cause = format!("the message is longer than {limit} bytes");
                    Poll::Ready(Err(Failure::new(code::PROGRAM_LIMIT_EXCEEDED, cause)))
                }
                Poll::Pending => Poll::Pending,
            }
        })
        .await
    }

    /// Buffers the message, so that a whole reply takes one write.
    pub async fn put(&mut self, message: PgWireBackendMessage) -> io::Result<()> {
        self.0.feed(message).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.0.flush().await
    }

    pub async fn close_with(&mut self, failure: Failure) -> io::Result<()> {
        self.put(PgWireBackendMessage::ErrorResponse(failure.info("FATAL").into())).await?;
        self.0.close().await
    }
}
