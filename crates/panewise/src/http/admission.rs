//! Limits on the work in flight. Past them a request is turned away at once, to be sent again.

use std::num::{NonZeroU16, NonZeroUsize};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use panewise_engine::Deadline;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::failure::{Failure, Kind};

pub const BRIEF: Duration = Duration::from_millis(1);
const BODY_TIME_LIMIT: Duration = Duration::from_secs(30);
/// More than one, so that writes share a disk flush and quick reads pass slow ones.
const RUNNING_PER_CORE: usize = 4;

#[derive(clap::Args)]
#[group(id = "admission")]
pub struct Options {
    /// How many reads, and how many writes, may be in flight before more get 503
    #[arg(long, env = "PANEWISE_MAX_REQUESTS", value_name = "COUNT", default_value = "512")]
    max_requests: NonZeroU16,
    /// How many MiB of request bodies reads, and writes, may hold before more get 503
    #[arg(long, env = "PANEWISE_MAX_BUFFERED_MIB", value_name = "MIB", default_value = "256")]
    max_buffered_mib: NonZeroU16,
    /// How long a query may run; 0s for no limit
    #[arg(long, env = "PANEWISE_QUERY_TIMEOUT", value_name = "DURATION", default_value = "2m")]
    query_timeout: panewise_model::Duration,
    /// How long an HTTP client may take over its next request's headers, or leave a reply unread
    #[arg(long, env = "PANEWISE_IDLE_TIMEOUT", value_name = "DURATION", default_value = "5m")]
    idle_timeout: panewise_model::Duration,
}

impl Options {
    pub fn for_one_caller() -> Self {
        let [query_timeout, idle_timeout] = [panewise_model::Duration::ZERO; 2];
        let (max_requests, max_buffered_mib) = (NonZeroU16::MIN, NonZeroU16::MAX);
        Self { max_requests, max_buffered_mib, query_timeout, idle_timeout }
    }

    pub fn idle_limit(&self) -> Option<Duration> {
        as_limit(self.idle_timeout)
    }

    pub fn time_limit(&self) -> Option<Duration> {
        as_limit(self.query_timeout)
    }
}

/// Zero stands for none.
pub fn as_limit(length: panewise_model::Duration) -> Option<Duration> {
    u64::try_from(length.micros()).ok().filter(|micros| *micros > 0).map(Duration::from_micros)
}

/// Reads and writes queue apart, so that neither can starve the other.
pub struct Admission {
    pub reads: Lane,
    pub writes: Lane,
}

impl Admission {
    pub fn new(options: &Options) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let byte_budget = usize::from(options.max_buffered_mib.get()) << 20;
        let lane = || Lane {
            places: Semaphore::new(options.max_requests.get().into()),
            running: Semaphore::new(cores * RUNNING_PER_CORE),
            bytes: Semaphore::new(byte_budget),
            byte_budget,
        };
        Self { reads: lane(), writes: lane() }
    }
}

pub struct Lane {
    places: Semaphore,
    running: Semaphore,
    bytes: Semaphore,
    byte_budget: usize,
}

impl Lane {
    pub fn enter(&self) -> Result<Ticket<'_>, Failure> {
        let place = self.places.try_acquire().map_err(|_| overloaded("requests"))?;
        let bytes = self.bytes.try_acquire_many(0).map_err(|_| overloaded("bytes"))?;
        Ok(Ticket { lane: self, _place: place, bytes })
    }
}

fn overloaded(what: &str) -> Failure {
    Failure::new(Kind::Unavailable, format!("too many {what} are in flight: try again shortly"))
}

fn too_large(limit: usize) -> Failure {
    Failure::new(Kind::TooLarge, format!("the body is over the limit of {limit} bytes"))
}

/// One request's share of its lane, given back when dropped.
pub struct Ticket<'a> {
    lane: &'a Lane,
    _place: SemaphorePermit<'a>,
    bytes: SemaphorePermit<'a>,
}

impl Ticket<'_> {
    /// Accounts for memory that the request is about to take.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Failure> {
        // What would not fit an idle server must not be retried for ever.
        let budget = self.lane.byte_budget;
        let fits = bytes <= budget - self.bytes.num_permits();
        let bytes = u32::try_from(bytes).ok().filter(|_| fits).ok_or_else(|| too_large(budget))?;
        self.bytes.merge(self.lane.bytes.try_acquire_many(bytes).map_err(|_| overloaded("bytes"))?);
        Ok(())
    }

    /// Reads a whole body. Bytes count as they arrive, so a stalled sender holds only what it sent.
    pub async fn receive(&mut self, mut body: Body, limit: usize) -> Result<Bytes, Failure> {
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large(limit));
        }
        // Senders drop a batch on 4xx, and a broken connection says nothing against the batch.
        let cut_off = || Failure::new(Kind::Unavailable, "the body did not arrive whole in time");
        let receiving = async {
            let (mut chunks, mut length) = (Vec::new(), 0);
            while let Some(frame) = body.frame().await {
                let Ok(chunk) = frame.map_err(|_| cut_off())?.into_data() else { continue };
                length += chunk.len();
                if length > limit {
                    return Err(too_large(limit));
                }
                self.reserve(chunk.len())?;
                chunks.push(chunk);
            }
            Ok(match <[Bytes; 1]>::try_from(chunks) {
                Ok([whole]) => whole,
                Err(chunks) => chunks.concat().into(),
            })
        };
        tokio::time::timeout(BODY_TIME_LIMIT, receiving).await.map_err(|_| cut_off())?
    }

    /// Runs blocking work on this very thread, once the lane has room for it.
    pub async fn run<T>(self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let _running = self.lane.running.acquire().await.map_err(|_| overloaded("requests"))?;
        tokio::task::block_in_place(work)
    }

    /// For a read that is expected to be [`BRIEF`]. Handing the thread's other tasks to another
    /// would take as long, so they wait, unless the read drags on and must start over.
    pub async fn run_brief<T>(self, read: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
        let limit = Deadline::current().limit().unwrap_or(Duration::MAX).min(BRIEF * 5);
        if let Ok(outcome) = Deadline::brief(limit).enforce(async { read() }).await {
            return outcome;
        }
        self.run(read).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_shared_and_given_back() {
        let max_requests = NonZeroU16::MAX;
        let admission = Admission::new(&Options {
            max_requests,
            max_buffered_mib: NonZeroU16::MIN,
            ..Options::for_one_caller()
        });
        let [mut first, mut second] = [(); 2].map(|()| admission.writes.enter().unwrap());
        first.reserve(700_000).unwrap();
        assert_eq!(second.reserve(700_000).unwrap_err().kind, Kind::Unavailable);
        assert_eq!(first.reserve(700_000).unwrap_err().kind, Kind::TooLarge);
        drop(first);
        second.reserve(700_000).unwrap();
    }
}
