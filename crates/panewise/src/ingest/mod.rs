//! The ways in for metrics. Each protocol is rewritten as remote write 1.0, which the engine logs.

mod descriptions;
mod election;
mod held;
mod message;
pub mod otlp;
mod replicas;
pub mod version_two;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use panewise_engine::{Batch, BatchError, Engine, MAX_BODY_BYTES, Refusals, WriteError};

pub use self::descriptions::Descriptions;
pub use self::held::Held;
use self::message::Message;
pub use self::replicas::Options;
use self::replicas::Replicas;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the body is not {protocol}: {cause}")]
    Malformed { protocol: &'static str, cause: String },
    #[error("the request holds more than {limit} bytes once expanded: send smaller batches")]
    TooLarge { limit: usize },
    #[error("{limit} pairs of senders are known already, which is the limit")]
    TooManyClusters { limit: usize },
    #[error("cannot record which replica is stored: {0}")]
    Unrecorded(std::io::Error),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

const TOO_LARGE: Error = Error::TooLarge { limit: MAX_BODY_BYTES };

/// What writes leave behind beside their samples.
#[derive(Default)]
pub struct Intake {
    pub descriptions: Descriptions,
    replicas: Option<Replicas>,
    /// Set in front of an origin, where it takes the samples instead of the engine.
    held: Option<Arc<Held>>,
}

impl Intake {
    /// The engine must hold the directory's lock.
    pub fn open(dir: &Path, options: &Options) -> miette::Result<Self> {
        Ok(Self { replicas: Replicas::open(dir, options)?, ..Self::default() })
    }

    pub fn holding(held: Arc<Held>) -> Self {
        Self { held: Some(held), ..Self::default() }
    }

    /// Stores a remote write 1.0 body, and returns the samples that were refused.
    pub fn version_one(&self, engine: &Engine, body: Bytes) -> Result<Refusals, Error> {
        let unpack = || decompress(&body, message::PROTOCOL).map(Message::from);
        if self.replicas.is_some() || self.held.is_some() {
            let message = unpack()?;
            self.descriptions.read(&message)?;
            return self.store(engine, &message);
        }
        let batch = Batch::from_remote_write(body.clone())?;
        // Senders put metadata in requests of its own, so samples never pay for a second look.
        if batch.sample_count() == 0 {
            self.descriptions.read(&unpack()?)?;
        }
        write(engine, batch)
    }

    fn store(&self, engine: &Engine, message: &Message) -> Result<Refusals, Error> {
        if let Some(held) = &self.held {
            return held.hold(message, engine.now()).map(|()| Refusals::default());
        }
        let Some(replicas) = &self.replicas else { return write(engine, message.to_batch()?) };
        let chosen = replicas.choose(message, engine.now())?;
        for missed in &chosen.missed {
            // Their sender was answered long ago, and cannot be told of a refusal.
            write(engine, missed.to_batch()?)?;
        }
        write(engine, chosen.message.to_batch()?)
    }
}

fn write(engine: &Engine, batch: Batch) -> Result<Refusals, Error> {
    match engine.write(batch) {
        Ok(()) => Ok(Refusals::default()),
        Err(WriteError::Refused(refusals)) => Ok(refusals),
        Err(error) => Err(error.into()),
    }
}

fn decompress(body: &[u8], protocol: &'static str) -> Result<Vec<u8>, Error> {
    let malformed = |error: snap::Error| Error::Malformed { protocol, cause: error.to_string() };
    if snap::raw::decompress_len(body).map_err(malformed)? > MAX_BODY_BYTES {
        return Err(TOO_LARGE);
    }
    snap::raw::Decoder::new().decompress_vec(body).map_err(malformed)
}
