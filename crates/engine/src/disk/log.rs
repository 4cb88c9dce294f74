//! The write-ahead log. One record holds one group commit, so only the last can be torn.

use std::fs;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::writes::DiskFile;
use crate::StorageError;

pub const EXTENSION: &str = "log";
const MAGIC: [u8; 4] = *b"PWL1";
/// Magic, checksum of what follows it, length of the payload, sequence number.
const HEADER_BYTES: usize = 4 + 4 + 8 + 8;

pub struct Log {
    file: DiskFile,
    next_sequence: u64,
    /// The records that a restart would replay.
    backlog_bytes: u64,
    /// Whether a failed append may have left bytes after the last record.
    torn: bool,
    buffer: Vec<u8>,
}

/// Where the log stood at a checkpoint.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    next_sequence: u64,
}

impl Log {
    /// Hands each record from `from` on to `replay`, then opens the log for appending.
    pub fn open(
        directory: &Directory,
        from: Position,
        replay: impl FnMut(&[u8]) -> Result<(), StorageError>,
    ) -> Result<Self, StorageError> {
        let mut log = Self::read(directory, from, replay)?;
        log.mend().map_err(StorageError::io(&log.file.path))?;
        // A process that was killed may have left the file's name unsynced.
        directory.sync()?;
        Ok(log)
    }

    /// As [`Self::open`], but a torn record stays until the next append.
    pub fn read(
        directory: &Directory,
        from: Position,
        mut replay: impl FnMut(&[u8]) -> Result<(), StorageError>,
    ) -> Result<Self, StorageError> {
        let mut files = directory.numbers(EXTENSION)?;
        files.retain(|first| *first >= from.next_sequence);
        let (mut next_sequence, mut backlog_bytes, mut length) = (from.next_sequence, 0, 0);
        let missing = |sequence| {
            StorageError::Damaged(format!(
                "{} is missing or cut short",
                directory.numbered(sequence, EXTENSION).display()
            ))
        };
        let mut last = None;
        for first in files {
            let path = directory.numbered(first, EXTENSION);
            let bytes = fs::read(&path).map_err(StorageError::io(&path))?;
            // A rotation that failed may have left it, and then the file before went on.
            if first < next_sequence && bytes.is_empty() {
                continue;
            }
            if first != next_sequence {
                return Err(missing(last.unwrap_or(next_sequence)));
            }
            last = Some(first);
            let mut rest = bytes.as_slice();
            while let Some((_, payload)) =
                parse(rest).filter(|(sequence, _)| *sequence == next_sequence)
            {
                replay(payload)?;
                rest = &rest[HEADER_BYTES + payload.len()..];
                next_sequence += 1;
            }
            length = (bytes.len() - rest.len()) as u64;
            backlog_bytes += length;
            // A record after a bad one means that the bad one was acknowledged.
            if (0..rest.len())
                .any(|at| parse(&rest[at..]).is_some_and(|(sequence, _)| sequence > next_sequence))
            {
                return Err(StorageError::Damaged(format!(
                    "{} has a bad record at byte {length}",
                    path.display()
                )));
            }
        }
        let path = directory.numbered(last.ok_or_else(|| missing(next_sequence))?, EXTENSION);
        let file = directory.disk.reopen(&path, length).map_err(StorageError::io(&path))?;
        if let Some(torn) =
            fs::metadata(&path).ok().map(|it| it.len() - length).filter(|it| *it > 0)
        {
            tracing::warn!("the last {torn} bytes of {} are not a whole record", path.display());
        }
        Ok(Self { file, next_sequence, backlog_bytes, torn: true, buffer: Vec::new() })
    }

    /// Starts the log of a new directory.
    pub fn create(directory: &Directory) -> Result<Position, StorageError> {
        let written = |first: &u64| {
            fs::metadata(directory.numbered(*first, EXTENSION)).is_ok_and(|file| file.len() > 0)
        };
        if directory.numbers(EXTENSION)?.iter().any(|first| *first > 0 || written(first)) {
            return Err(StorageError::Damaged(
                "the data directory has a log but no manifest".into(),
            ));
        }
        create_file(directory, 0)?;
        Ok(Position::default())
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.backlog_bytes
    }

    /// Returns once the record is on disk. After a failure the log is as before.
    pub fn append(&mut self, contents: &impl Serialize) -> Result<(), StorageError> {
        let mut record = std::mem::take(&mut self.buffer);
        record.clear();
        record.resize(HEADER_BYTES, 0);
        postcard::to_io(contents, &mut record)
            .map_err(io::Error::other)
            .map_err(StorageError::io(&self.file.path))?;
        let payload_bytes = (record.len() - HEADER_BYTES) as u64;
        record[..4].copy_from_slice(&MAGIC);
        record[8..16].copy_from_slice(&payload_bytes.to_le_bytes());
        record[16..24].copy_from_slice(&self.next_sequence.to_le_bytes());
        let checksum = crc32fast::hash(&record[8..]);
        record[4..8].copy_from_slice(&checksum.to_le_bytes());

        let length = self.file.length;
        let written = self.mend().and_then(|()| self.file.write_all(&record));
        if let Err(cause) = written.and_then(|()| self.file.sync()) {
            (self.file.length, self.torn) = (length, true);
            // Tried again before the next append.
            drop(self.mend());
            return Err(StorageError::io(&self.file.path)(cause));
        }
        self.backlog_bytes += record.len() as u64;
        self.next_sequence += 1;
        if record.capacity() <= 4 << 20 {
            self.buffer = record;
        }
        Ok(())
    }

    fn mend(&mut self) -> io::Result<()> {
        if self.torn {
            self.file.truncate()?;
            self.file.sync()?;
            self.torn = false;
        }
        Ok(())
    }

    /// Starts a new file, so that the earlier ones can go once a checkpoint holds their contents.
    pub fn rotate(&mut self, directory: &Directory) -> Result<Position, StorageError> {
        self.mend().map_err(StorageError::io(&self.file.path))?;
        if self.file.length > 0 {
            self.file = create_file(directory, self.next_sequence)?;
        }
        Ok(Position { next_sequence: self.next_sequence })
    }

    /// Removes what the checkpoint at `position`, the latest rotation, has made needless.
    pub fn release(
        &mut self,
        directory: &Directory,
        position: Position,
    ) -> Result<(), StorageError> {
        self.backlog_bytes = self.file.length;
        directory.remove_numbered(EXTENSION, |first| first < position.next_sequence)
    }
}

fn create_file(directory: &Directory, first: u64) -> Result<DiskFile, StorageError> {
    let path = directory.numbered(first, EXTENSION);
    let file = directory.disk.create(&path).map_err(StorageError::io(&path))?;
    directory.sync().inspect_err(|_| drop(directory.disk.remove(&path)))?;
    Ok(file)
}

/// The sequence number and payload of the record that `bytes` starts with, if it is whole.
fn parse(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (checksum, checked) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
    let (length, rest) = checked.split_first_chunk()?;
    let (sequence, rest) = rest.split_first_chunk()?;
    let payload = rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    let whole = crc32fast::hash(&checked[..16 + payload.len()]) == u32::from_le_bytes(*checksum);
    whole.then_some((u64::from_le_bytes(*sequence), payload))
}
