//! Runs tasks side by side, such as one for each shard.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Deadline;

/// Below this many samples or cells, waking other threads costs more than it saves.
const WORTH_SHARING: usize = 8_192;

static PROMPT: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().thread_name(|n| format!("shard-{n}")).build().ok());

/// Two sets of threads, so that work which holds the engine's lock never queues behind a long scan.
#[derive(Clone, Copy)]
pub enum Lane {
    Prompt,
    Bulk,
}

/// Tasks must take no lock: their caller may hold it.
pub fn map<T: Send, R: Send>(
    lane: Lane,
    work: usize,
    items: Vec<T>,
    task: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    // Prompt work keeps views up, and must not stop half way.
    let deadline = if matches!(lane, Lane::Bulk) { Deadline::current() } else { Deadline::NONE };
    let task = |item| deadline.during(|| task(item));
    // The pool may be busy with other scans.
    if work < WORTH_SHARING || items.len() < 2 || Deadline::is_brief() {
        return items.into_iter().map(task).collect();
    }
    let run = || items.into_par_iter().map(task).collect();
    match (lane, &*PROMPT) {
        (Lane::Prompt, Some(pool)) => pool.install(run),
        _ => run(),
    }
}
