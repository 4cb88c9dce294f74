//! Splits a file into records on one thread, while another reads their values.

use std::sync::mpsc;

use super::fault::Fault;
use super::record::{Record, Records};

/// Records are handed over once they hold so much, counting each cell's own size.
const BATCH_BYTES: usize = 256 << 10;
const CELL_BYTES: usize = 24;
const BATCHES_AHEAD: usize = 4;

/// Of two faults, that of the earlier line is returned.
pub fn each_record(
    records: &mut dyn Records,
    mut take: impl FnMut(&Record) -> Result<(), Fault> + Send,
) -> Result<(), Fault> {
    let (send, batches) = mpsc::sync_channel::<(Vec<Record>, usize)>(BATCHES_AHEAD);
    let (give_back, used) = mpsc::channel();
    std::thread::scope(|scope| {
        let taker = scope.spawn(move || {
            batches.into_iter().try_for_each(|(batch, count)| {
                batch[..count].iter().try_for_each(&mut take)?;
                _ = give_back.send(batch);
                Ok(())
            })
        });
        let mut has_more = Ok(true);
        while let Ok(true) = has_more {
            let (mut batch, mut count, mut bytes) = (used.try_recv().unwrap_or_default(), 0, 0);
            while bytes < BATCH_BYTES {
                batch.resize_with(batch.len().max(count + 1), Record::default);
                has_more = records.read(&mut batch[count]);
                let Ok(true) = has_more else { break };
                bytes += batch[count].bytes() + (batch[count].width() + 1) * CELL_BYTES;
                count += 1;
            }
            if send.send((batch, count)).is_err() {
                break;
            }
        }
        drop(send);
        taker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .and(has_more.map(drop))
    })
}
