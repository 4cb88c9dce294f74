//! Writes a history to Prometheus, and then new samples as their time comes.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use panewise::synthetic::{Fleet, SCRAPE_INTERVAL, Scrapes};
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Timestamp};

use super::Args;
use crate::client::send;
use crate::kubernetes::cluster::Cluster;
use crate::system::System;

const CONNECTIONS: usize = 2;
const LONGEST_BATCH: Duration = Duration::from_mins(10);

enum Feed {
    Fleet(Fleet),
    Cluster(Cluster, Timestamp),
}

impl Feed {
    /// The next samples, if their time has come.
    fn due(&mut self) -> Option<Scrapes> {
        let now = Timestamp::from_millis(SystemClock.now().millis());
        match self {
            Self::Fleet(fleet) => {
                (fleet.clock() + SCRAPE_INTERVAL <= now).then(|| fleet.scrape(CONNECTIONS))
            }
            Self::Cluster(cluster, clock) => (*clock + SCRAPE_INTERVAL <= now).then(|| {
                *clock = now.min(*clock + LONGEST_BATCH);
                cluster.scrape(*clock, CONNECTIONS)
            }),
        }
    }
}

/// Writes until it is dropped, and waits out a server that is down.
pub struct Live {
    /// When each write ended, and up to which time the data was then whole.
    written: Arc<Mutex<Vec<(Timestamp, Timestamp)>>>,
    writer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Live {
    /// Another `seed` scrapes at other phases.
    pub fn start(
        origin: &System,
        args: &Args,
        seed: u64,
        size: usize,
        history: Duration,
    ) -> Result<Self> {
        let start = Timestamp::from_millis((SystemClock.now() - history).millis());
        let mut feed = if args.dashboards.is_empty() {
            Feed::Fleet(Fleet::new(seed, size, start))
        } else {
            Feed::Cluster(Cluster::new(seed, size, start), start)
        };
        let (mut writers, mut end) = ([(); CONNECTIONS].map(|()| origin.client()), start);
        while let Some(scrapes) = feed.due() {
            send(&mut writers, &scrapes)?;
            end = scrapes.end;
        }
        let written = Arc::new(Mutex::new(vec![(Timestamp::MIN, end)]));
        let (log, (running, stopped)) = (Arc::clone(&written), mpsc::channel());
        let writer = std::thread::spawn(move || {
            let mut pending = None;
            while stopped.recv_timeout(std::time::Duration::from_millis(200))
                == Err(RecvTimeoutError::Timeout)
            {
                pending = pending.or_else(|| feed.due());
                if let Some(sent) = pending.take_if(|scrapes| send(&mut writers, scrapes).is_ok())
                    && let Ok(mut log) = log.lock()
                {
                    log.push((SystemClock.now(), sent.end));
                }
            }
        });
        Ok(Self { written, writer: Some((running, writer)) })
    }

    /// The time up to which the origin had every sample at `time`.
    pub fn written_by(&self, time: Timestamp) -> Result<Timestamp> {
        let written = self.written.lock().map_err(|_| anyhow!("the writer panicked"))?;
        let by_then = written.iter().rfind(|(ended, _)| *ended <= time);
        by_then.map(|(_, end)| *end).context("nothing was written")
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some((running, writer)) = self.writer.take() {
            drop(running);
            let _ = writer.join();
        }
    }
}
