//! Stores one copy of what a pair of senders both send, without the label that tells them apart.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use miette::{IntoDiagnostic, WrapErr};
use panewise_model::{Duration, Span, Timestamp};
use parking_lot::Mutex;

use super::Error;
use super::election::{Election, Outcome};
use super::message::{LABEL, Message, Series, parts, string, time_of};
use crate::saved;

const MAX_CLUSTERS: usize = 1_000;
/// A cluster that has been silent this long makes room for a new one.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(24 * 60);
const MAX_HELD_BYTES: usize = 128 << 20;

#[derive(Clone, clap::Args)]
#[group(id = "replicas")]
#[command(next_help_heading = "A pair of senders")]
pub struct Options {
    /// Store one of the senders that differ in this label, and drop the label
    #[arg(long, env = "PANEWISE_REPLICA_LABEL", value_name = "NAME")]
    pub replica_label: Option<String>,
    /// The label that tells one pair of senders from another
    #[arg(long, env = "PANEWISE_CLUSTER_LABEL", value_name = "NAME", default_value = "cluster")]
    pub cluster_label: String,
    /// How long the stored sender may be silent before the other takes over
    #[arg(long, env = "PANEWISE_FAILOVER_AFTER", value_name = "DURATION", default_value = "30s")]
    pub failover_after: Duration,
}

pub struct Replicas {
    replica_label: String,
    cluster_label: String,
    patience: Duration,
    path: PathBuf,
    clusters: Mutex<Clusters>,
}

#[derive(Default)]
struct Clusters {
    elections: BTreeMap<String, Election>,
    /// Standbys' samples that their leaders have not passed yet, oldest first.
    held: VecDeque<Sent>,
}

/// One replica's share of a request, without its replica label.
struct Sent {
    cluster: String,
    replica: String,
    span: Span,
    message: Message,
}

pub struct Chosen {
    pub message: Message,
    /// What a new leader sent while it stood by, and the old one never did.
    pub missed: Vec<Message>,
}

impl Replicas {
    pub fn open(dir: &Path, options: &Options) -> miette::Result<Option<Self>> {
        let Options { replica_label, cluster_label, failover_after } = options.clone();
        let Some(replica_label) = replica_label.filter(|label| !label.is_empty()) else {
            return Ok(None);
        };
        miette::ensure!(
            replica_label != cluster_label,
            "the replica and cluster labels must differ"
        );
        let path = dir.join(saved::REPLICAS);
        let elections = (saved::read_json(&path).into_diagnostic())
            .wrap_err_with(|| format!("cannot read {}", path.display()))?;
        let clusters = Mutex::new(Clusters { elections, held: VecDeque::new() });
        Ok(Some(Self { replica_label, cluster_label, patience: failover_after, path, clusters }))
    }

    /// Keeps the samples that lie in their replica's terms, and all series that name no replica.
    pub fn choose(&self, request: &Message, now: Timestamp) -> Result<Chosen, Error> {
        let (message, shares) = self.split(request)?;
        let mut chosen = Chosen { message, missed: Vec::new() };
        for sent in shares {
            let mut clusters = self.clusters.lock();
            let (election, outcome) = self.elect(&mut clusters.elections, &sent, now)?;
            let (terms, reached) = (election.terms_of(&sent.replica), election.newest());
            if outcome == Outcome::TookOver {
                tracing::warn!("replica {:?} of {:?} takes over", sent.replica, sent.cluster);
                let is_own =
                    |held: &&Sent| held.cluster == sent.cluster && held.replica == sent.replica;
                for held in clusters.held.iter().filter(is_own) {
                    let mut missed = Message::default();
                    held.copy_within(&terms, &mut missed)?;
                    chosen.missed.push(missed);
                }
            }
            clusters.held.retain(|held| held.cluster != sent.cluster || held.span.last() > reached);
            drop(clusters);
            sent.copy_within(&terms, &mut chosen.message)?;
            if outcome == Outcome::StandsBy && sent.span.last() > reached {
                self.clusters.lock().hold(sent);
            }
        }
        Ok(chosen)
    }

    /// A change counts only once it is on disk.
    fn elect(
        &self,
        elections: &mut BTreeMap<String, Election>,
        sent: &Sent,
        now: Timestamp,
    ) -> Result<(Election, Outcome), Error> {
        let known = elections.get(&sent.cluster).cloned();
        if known.is_none() && elections.len() >= MAX_CLUSTERS {
            elections.retain(|_, election| election.newest() > now - FORGOTTEN_AFTER);
            if elections.len() >= MAX_CLUSTERS {
                return Err(Error::TooManyClusters { limit: MAX_CLUSTERS });
            }
        }
        let mut election = known.unwrap_or_else(|| Election::won_by(&sent.replica));
        let outcome = election.hear(&sent.replica, sent.span.last(), now, self.patience);
        let before = elections.insert(sent.cluster.clone(), election.clone());
        if matches!(outcome, Outcome::Renewed | Outcome::TookOver)
            && let Err(error) = saved::write_json(&self.path, elections)
        {
            elections.remove(&sent.cluster);
            elections.extend(before.map(|before| (sent.cluster.clone(), before)));
            return Err(Error::Unrecorded(error));
        }
        Ok((election, outcome))
    }

    /// The series that name no replica, and each replica's.
    fn split(&self, request: &Message) -> Result<(Message, Vec<Sent>), Error> {
        let (mut unnamed, mut series) = (Message::default(), Series::default());
        let mut shares = IndexMap::<(&[u8], &[u8]), (Span, Message)>::new();
        for encoded in request.series() {
            let (mut cluster, mut replica, mut span) = (&[][..], &[][..], Span::EMPTY);
            for part in parts(encoded?) {
                let (number, bytes) = part?;
                if number == LABEL {
                    let name = string(bytes, 1)?;
                    if name == self.replica_label.as_bytes() {
                        replica = string(bytes, 2)?;
                        continue;
                    } else if name == self.cluster_label.as_bytes() {
                        cluster = string(bytes, 2)?;
                    }
                } else if let Some(time) = time_of(number, bytes)? {
                    span = span.hull(Span::inclusive(time, time));
                } else {
                    continue;
                }
                series.copy(number, bytes);
            }
            if replica.is_empty() || span.is_empty() {
                unnamed.push(&mut series)?;
                continue;
            }
            let is_last = shares.last().is_some_and(|(sender, _)| *sender == (cluster, replica));
            let position = if is_last {
                shares.len() - 1
            } else {
                let entry = shares.entry((cluster, replica));
                let position = entry.index();
                entry.or_insert((span, Message::default()));
                position
            };
            let (whole, message) = &mut shares[position];
            *whole = whole.hull(span);
            message.push(&mut series)?;
        }
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let shares = shares.into_iter().map(|((cluster, replica), (span, message))| Sent {
            cluster: text(cluster),
            replica: text(replica),
            span,
            message,
        });
        Ok((unnamed, shares.collect()))
    }
}

impl Clusters {
    fn hold(&mut self, sent: Sent) {
        self.held.push_back(sent);
        let mut bytes: usize = self.held.iter().map(|held| held.message.len()).sum();
        while bytes > MAX_HELD_BYTES
            && let Some(oldest) = self.held.pop_front()
        {
            bytes -= oldest.message.len();
        }
    }
}

impl Sent {
    fn copy_within(&self, terms: &[Span], out: &mut Message) -> Result<(), Error> {
        if terms.iter().any(|term| term.intersect(self.span) == self.span) {
            out.append(&self.message);
        } else if terms.iter().any(|term| term.overlaps(self.span)) {
            let mut series = Series::default();
            for encoded in self.message.series() {
                for part in parts(encoded?) {
                    let (number, bytes) = part?;
                    let is_elected = |time| terms.iter().any(|term| term.contains(time));
                    if time_of(number, bytes)?.is_none_or(is_elected) {
                        series.copy(number, bytes);
                    }
                }
                out.push(&mut series)?;
            }
        }
        Ok(())
    }
}
