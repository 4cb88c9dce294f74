//! Scrapes every instance in turn and packs the samples as a Prometheus sender would.

use bytes::Bytes;
use panewise_engine::WriteRequest;
use panewise_model::{Duration, Grid, Labels, Timestamp};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::instance::Instance;

pub const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const SERIES_PER_REQUEST: usize = 2_000;

/// One scrape of every instance, as remote-write bodies.
pub struct Scrapes {
    /// Each connection's requests, in time order. A series always takes the same connection.
    pub connections: Vec<Vec<Bytes>>,
    /// With these, every sample up to this time has been produced, and none after it.
    pub end: Timestamp,
}

/// The same seed gives the same values, whatever the start.
pub struct Fleet {
    /// In the order in which they are scraped.
    instances: Vec<Instance>,
    /// How many there have ever been.
    started: usize,
    clock: Timestamp,
    random: Xoshiro256PlusPlus,
}

impl Fleet {
    /// Begins at the last multiple of the scrape interval at or before `start`.
    pub fn new(seed: u64, instances: usize, start: Timestamp) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut instances: Vec<_> =
            (0..instances).map(|index| Instance::new(index, &mut random)).collect();
        instances.sort_by_key(|instance| instance.phase);
        let clock = Grid::new(SCRAPE_INTERVAL, Duration::ZERO).floor(start);
        Self { started: instances.len(), instances, clock, random }
    }

    pub fn series(&self) -> usize {
        self.instances.iter().map(|instance| instance.samples().count()).sum()
    }

    /// The time up to which samples have been produced.
    pub fn clock(&self) -> Timestamp {
        self.clock
    }

    pub fn scrape(&mut self, connections: usize) -> Scrapes {
        self.scrapes(1, connections)
    }

    /// Each series comes once, with a sample for each scrape.
    pub fn scrapes(&mut self, count: usize, connections: usize) -> Scrapes {
        let mut senders = Senders::new(connections);
        self.advance(count, |labels, samples| senders.push(labels, samples));
        senders.finish(self.clock)
    }

    /// Visits each series with its samples of so many scrapes.
    pub fn advance(&mut self, scrapes: usize, mut visit: impl FnMut(&Labels, &[(Timestamp, f64)])) {
        let mut rows =
            vec![Vec::new(); self.instances.first().map_or(0, |it| it.samples().count())];
        for instance in &mut self.instances {
            rows.iter_mut().for_each(Vec::clear);
            for scrape in 0..scrapes as i64 {
                instance.advance(&mut self.random);
                let time = self.clock + SCRAPE_INTERVAL * scrape + instance.phase;
                instance
                    .samples()
                    .zip(&mut rows)
                    .for_each(|((_, value), row)| row.push((time, value)));
            }
            instance.samples().zip(&rows).for_each(|((labels, _), row)| visit(labels, row));
        }
        self.clock = self.clock + SCRAPE_INTERVAL * scrapes as i64;
    }

    /// Ends so many instances, without stale markers, and starts new ones in their place.
    pub fn replace(&mut self, count: usize) {
        for index in self.started..self.started + count {
            let place = self.random.random_range(0..self.instances.len());
            let phase = self.instances[place].phase;
            self.instances[place] = Instance::new(index, &mut self.random);
            self.instances[place].phase = phase;
        }
        self.started += count;
    }
}

/// Deals series out to connections in turn, and cuts each one's share into requests.
pub struct Senders {
    connections: Vec<Sender>,
    turn: usize,
}

impl Senders {
    pub fn new(connections: usize) -> Self {
        Self { connections: (0..connections).map(|_| Sender::default()).collect(), turn: 0 }
    }

    pub fn push(&mut self, labels: &Labels, samples: &[(Timestamp, f64)]) {
        let sender = &mut self.connections[self.turn];
        sender.request.push(labels, samples);
        sender.pending += 1;
        if sender.pending == SERIES_PER_REQUEST {
            sender.flush();
        }
        self.turn = (self.turn + 1) % self.connections.len();
    }

    pub fn finish(mut self, end: Timestamp) -> Scrapes {
        self.connections.iter_mut().filter(|sender| sender.pending > 0).for_each(Sender::flush);
        Scrapes {
            connections: self.connections.into_iter().map(|sender| sender.bodies).collect(),
            end,
        }
    }
}

#[derive(Default)]
struct Sender {
    request: WriteRequest,
    pending: usize,
    bodies: Vec<Bytes>,
}

impl Sender {
    fn flush(&mut self) {
        // The copy sheds the compressor's spare capacity, which counts when hours are held.
        self.bodies.push(Bytes::copy_from_slice(&self.request.finish()));
        self.pending = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_decides_the_requests() {
        let requests = |seed| Fleet::new(seed, 50, Timestamp::EPOCH).scrape(2).connections;
        assert_eq!(requests(1), requests(1));
        assert_ne!(requests(1), requests(2));
        assert_eq!(requests(1).iter().map(Vec::len).collect::<Vec<_>>(), [2, 2]);
        assert_eq!(Fleet::new(1, 50, Timestamp::EPOCH).series(), 5_050);
    }
}
