//! Saves the state together with the log's position, so that replay neither loses nor doubles.

mod compact;
mod image;
mod table_image;
mod view_image;
mod writers;

use std::sync::atomic::Ordering;

use panewise_model::{Duration, Timestamp};
use parking_lot::RwLockWriteGuard;

use self::image::Image;
use self::writers::Writers;
use crate::disk::directory::{Directory, RESTORING};
use crate::disk::log::{Log, Position};
use crate::disk::pack::Packs;
use crate::state::State;
use crate::{Engine, StorageError};

/// With this much log, a restart replays for a few seconds.
const LOG_BYTES: u64 = 128 << 20;
const INTERVAL: Duration = Duration::from_mins(30);

pub struct Checkpoints {
    packs: Packs,
    taken_at: Timestamp,
    manifest_bytes: u64,
}

impl Checkpoints {
    /// The state at the last checkpoint. A new directory gets its first, of `empty`.
    pub fn restore(
        directory: &Directory,
        empty: State,
        now: Timestamp,
    ) -> Result<(Self, State, Position), StorageError> {
        let mut packs = Packs::open(directory)?;
        let mut image: Image = match directory.read_manifest()? {
            Some(image) => image,
            // A first checkpoint would delete the packs.
            None if !packs.is_new() || directory.named(RESTORING).exists() => {
                return Err(no_manifest());
            }
            None => {
                let image = Image::of(&empty, Log::create(directory)?);
                directory.write_manifest(&image)?;
                directory.sync()?;
                image
            }
        };
        image.blobs().try_for_each(|blob| packs.attach(directory, blob))?;
        let position = image.position;
        Ok((
            Self { packs, taken_at: now, manifest_bytes: 0 },
            image.restore(empty.expressions)?,
            position,
        ))
    }

    /// Reads every blob of the last checkpoint.
    pub fn check(directory: &Directory) -> Result<Position, StorageError> {
        let mut packs = Packs::open(directory)?;
        let mut image: Image = directory.read_manifest()?.ok_or_else(no_manifest)?;
        for blob in image.blobs() {
            packs.attach(directory, blob)?;
            blob.bytes()?;
        }
        Ok(image.position)
    }

    /// With many series a checkpoint costs more, so more log may gather first.
    pub fn is_due(&self, engine: &Engine) -> bool {
        let backlog = engine.log.lock().backlog_bytes();
        backlog >= LOG_BYTES.max(self.manifest_bytes * 32)
            || backlog > 0 && engine.now() - self.taken_at >= INTERVAL
    }

    /// Writes wait only while the image is taken, not while it is saved. Reads go on.
    pub fn take(&mut self, engine: &Engine) -> Result<(), StorageError> {
        let directory = &engine.directory;
        let (turn, mut state) = engine.exclusive();
        state.collect_garbage();
        engine.series.store(state.series_count(), Ordering::Relaxed);
        drop((state, turn));
        let mut image = {
            let mut log = engine.log.lock();
            let position = log.rotate(directory)?;
            let (_turn, mut state) = engine.exclusive();
            state.tables.values_mut().for_each(|table| table.rows.saving = table.rows.pieces.len());
            Image::of(&RwLockWriteGuard::downgrade(state), position)
        };

        let mut writers = Writers::new(&mut self.packs, directory);
        image.save(&mut writers)?;
        writers.packs.evacuate(image.blobs().collect(), &mut writers.sealed)?;
        let mut writers = writers.into_all();
        writers.iter_mut().try_for_each(|writer| writer.sync())?;
        directory.sync()?;
        image.blobs().try_for_each(|blob| self.packs.attach(directory, blob))?;
        self.manifest_bytes = directory.write_manifest(&image)?;
        // From here on the manifest names the packs, even if a power cut could still undo that.
        writers.iter_mut().for_each(|writer| writer.keep());
        directory.sync()?;
        self.taken_at = engine.now();

        image.hand_back(&mut engine.exclusive().1);
        engine.log.lock().release(directory, image.position)?;
        self.packs.keep_only(directory, image.blobs().map(|blob| &*blob))
    }
}

fn no_manifest() -> StorageError {
    StorageError::Damaged("the data directory has data but no manifest".into())
}
