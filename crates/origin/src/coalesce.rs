//! Lets identical requests wait for the one that is already at the origin.

use axum::http::response::Parts;
use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Everything in a request that its reply may depend on.
pub type FlightKey = Vec<Bytes>;
pub type SharedReply = (Parts, Bytes);

#[derive(Default)]
pub struct Flights(Mutex<HashMap<FlightKey, Vec<oneshot::Sender<SharedReply>>>>);

pub enum Seat<'a> {
    Leader(Leader<'a>),
    /// It fails if the leader gives up, and then the request starts over.
    Follower(oneshot::Receiver<SharedReply>),
}

pub struct Leader<'a> {
    flights: &'a Flights,
    key: Option<FlightKey>,
}

impl Flights {
    pub fn join(&self, key: &FlightKey) -> Seat<'_> {
        let mut flights = self.0.lock();
        if let Some(followers) = flights.get_mut(key) {
            let (sender, receiver) = oneshot::channel();
            followers.push(sender);
            return Seat::Follower(receiver);
        }
        flights.insert(key.clone(), Vec::new());
        Seat::Leader(Leader { flights: self, key: Some(key.clone()) })
    }
}

impl Leader<'_> {
    /// Closes the flight to later requests, and returns those that wait.
    pub fn land(&mut self) -> Vec<oneshot::Sender<SharedReply>> {
        self.key.take().and_then(|key| self.flights.0.lock().remove(&key)).unwrap_or_default()
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.land();
    }
}
