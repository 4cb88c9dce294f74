//! In front of Prometheus: what it has written here, held back until the head takes it.

use std::collections::VecDeque;

use panewise_engine::Batch;
use panewise_model::{Duration, Labels, Timestamp};
use panewise_origin::Sent;
use parking_lot::Mutex;

use super::Error;
use super::message::{LABEL, Message, Series, parts, string, time_of};

const MOST_BYTES: usize = 128 << 20;
/// Well within the limit on a body.
const BATCH_BYTES: usize = 4 << 20;
const REMEMBERED_LAGS: usize = 64;
const LAG_MARGIN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Held(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    messages: VecDeque<Message>,
    bytes: usize,
    /// Of the latest requests' first samples, which waited longest in the sender's queue.
    lags: VecDeque<Duration>,
}

impl Held {
    /// Past its limit the oldest are dropped. The origin has them, and the head's counts show that it lacks them.
    pub fn hold(&self, message: &Message, now: Timestamp) -> Result<(), Error> {
        let Some(first) = message.series().next() else { return Ok(()) };
        let first_time =
            parts(first?).map(|part| part.and_then(|(number, bytes)| time_of(number, bytes)));
        let first_time = first_time.filter_map(Result::transpose).next().transpose()?;
        let mut waiting = self.0.lock();
        waiting.lags.truncate(REMEMBERED_LAGS - 1);
        first_time.inspect(|time| waiting.lags.push_front(now - *time));
        waiting.bytes += message.len();
        waiting.messages.push_back(message.clone());
        while waiting.bytes > MOST_BYTES
            && let Some(oldest) = waiting.messages.pop_front()
        {
            waiting.bytes -= oldest.len();
        }
        Ok(())
    }
}

impl Sent for Held {
    /// Not the longest, since some exporters give their samples old timestamps.
    fn lag(&self) -> Duration {
        let mut lags = Vec::from(self.0.lock().lags.clone());
        lags.sort_unstable();
        lags.get(lags.len() * 9 / 10).copied().unwrap_or_default() + LAG_MARGIN
    }

    fn take(&self, external: &Labels, cut: Timestamp) -> Vec<Batch> {
        let messages = std::mem::take(&mut self.0.lock().messages);
        let (mut batches, mut due, mut later) = (Vec::new(), Message::default(), Vec::new());
        for (position, message) in messages.iter().enumerate() {
            let mut rest = Message::default();
            if let Err(error) = split(message, external, cut, &mut due, &mut rest) {
                tracing::debug!("a write is left out of the head: {error}");
            }
            later.extend((rest.len() > 0).then_some(rest));
            if due.len() > BATCH_BYTES || (due.len() > 0 && position + 1 == messages.len()) {
                batches.extend(std::mem::take(&mut due).to_batch());
            }
        }
        let mut waiting = self.0.lock();
        later.into_iter().rev().for_each(|message| waiting.messages.push_front(message));
        waiting.bytes = waiting.messages.iter().map(Message::len).sum();
        batches
    }
}

/// The samples up to `cut` lose their external labels, and the others stay as they came.
fn split(
    message: &Message,
    external: &Labels,
    cut: Timestamp,
    due: &mut Message,
    later: &mut Message,
) -> Result<(), Error> {
    let (mut before, mut after) = (Series::default(), Series::default());
    for encoded in message.series() {
        let (mut lacking, mut has_samples) = (external.iter().count(), [false; 2]);
        for part in parts(encoded?) {
            let (number, bytes) = part?;
            if number == LABEL {
                let label = (string(bytes, 1)?, string(bytes, 2)?);
                match external
                    .iter()
                    .any(|(name, value)| (name.as_bytes(), value.as_bytes()) == label)
                {
                    true => lacking = lacking.saturating_sub(1),
                    false => before.copy(number, bytes),
                }
                after.copy(number, bytes);
            } else if let Some(time) = time_of(number, bytes)? {
                has_samples[usize::from(time > cut)] = true;
                if time > cut { &mut after } else { &mut before }.copy(number, bytes);
            }
        }
        for (has_samples, (series, out)) in
            has_samples.into_iter().zip([(&mut before, &mut *due), (&mut after, &mut *later)])
        {
            if has_samples && lacking == 0 { out.push(series)? } else { series.clear() }
        }
    }
    Ok(())
}
