//! Immutable files of blobs, mapped into memory so that the system decides what stays resident.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::writes::{Disk, DiskFile};
use crate::StorageError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Blobs,
    /// One blob, which is a Parquet file.
    Parquet,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::Blobs, Self::Parquet];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Blobs => "pack",
            Self::Parquet => "parquet",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Place {
    pack: u64,
    format: Format,
    offset: usize,
    length: usize,
    checksum: u32,
}

/// Immutable bytes, in memory or in a pack. A manifest holds only their place.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Blob {
    place: Option<Place>,
    #[serde(skip)]
    bytes: Bytes,
    #[serde(skip)]
    intact: Arc<OnceLock<bool>>,
}

impl Blob {
    pub fn in_memory(mut bytes: Vec<u8>) -> Self {
        bytes.shrink_to_fit();
        Self { bytes: bytes.into(), ..Self::default() }
    }

    pub fn is_saved(&self) -> bool {
        self.place.is_some()
    }

    pub fn len(&self) -> usize {
        self.place.map_or(self.bytes.len(), |place| place.length)
    }

    /// A stored blob is checked the first time that it is read.
    pub fn bytes(&self) -> Result<&[u8], StorageError> {
        match self.place {
            Some(place)
                if !self.intact.get_or_init(|| crc32fast::hash(&self.bytes) == place.checksum) =>
            {
                Err(self.damaged())
            }
            _ => Ok(&self.bytes),
        }
    }

    /// As [`Self::bytes`], for a reader that keeps them.
    pub fn shared(&self) -> Result<Bytes, StorageError> {
        self.bytes().map(|_| self.bytes.clone())
    }

    pub fn damaged(&self) -> StorageError {
        StorageError::Damaged(match self.place {
            Some(Place { pack, format, offset, .. }) => {
                format!("{pack:016}.{} from byte {offset}", format.extension())
            }
            None => "a block in memory".into(),
        })
    }
}

/// The packs that are mapped.
#[derive(Default)]
pub struct Packs {
    mapped: BTreeMap<u64, Bytes>,
    next_number: u64,
}

impl Packs {
    pub fn open(directory: &Directory) -> Result<Self, StorageError> {
        let mut next_number = 0;
        for format in Format::ALL {
            next_number = directory
                .numbers(format.extension())?
                .last()
                .map_or(0, |last| last + 1)
                .max(next_number);
        }
        Ok(Self { mapped: BTreeMap::new(), next_number })
    }

    pub fn is_new(&self) -> bool {
        self.next_number == 0
    }

    pub fn writer(&mut self, directory: &Directory, format: Format) -> PackWriter {
        let number = self.next_number;
        self.next_number += 1;
        PackWriter {
            number,
            format,
            path: directory.numbered(number, format.extension()),
            disk: directory.disk.clone(),
            file: None,
            length: 0,
            kept: false,
        }
    }

    /// Gives a blob that a manifest or a [`PackWriter`] produced its bytes.
    pub fn attach(&mut self, directory: &Directory, blob: &mut Blob) -> Result<(), StorageError> {
        let Some(place) = blob.place.filter(|_| blob.bytes.is_empty()) else { return Ok(()) };
        let pack = match self.mapped.entry(place.pack) {
            std::collections::btree_map::Entry::Occupied(mapped) => mapped.into_mut(),
            std::collections::btree_map::Entry::Vacant(unmapped) => {
                let path = directory.numbered(place.pack, place.format.extension());
                unmapped.insert(
                    File::open(&path)
                        .and_then(|file| map(&file))
                        .map_err(StorageError::io(&path))?,
                )
            }
        };
        blob.bytes = pack.slice_ref(
            pack.get(place.offset..place.offset + place.length).ok_or_else(|| blob.damaged())?,
        );
        Ok(())
    }

    /// Moves the blobs of packs that are mostly garbage to `writer`, so that those packs can go.
    pub fn evacuate(
        &self,
        blobs: Vec<&mut Blob>,
        writer: &mut PackWriter,
    ) -> Result<(), StorageError> {
        let live = live_bytes(blobs.iter().map(|blob| &**blob));
        let sparse =
            |pack| self.mapped.get(&pack).is_some_and(|mapped| live[&pack] * 2 < mapped.len());
        for blob in blobs {
            if let Some(place) = blob.place.filter(|place| sparse(place.pack)) {
                // With its old checksum, so that damage is neither hidden nor in the way.
                *blob = writer.put_checksummed(&blob.bytes, place.checksum)?;
            }
        }
        Ok(())
    }

    /// Deletes the packs that hold none of `blobs`. Readers that still map one are not disturbed.
    pub fn keep_only<'a>(
        &mut self,
        directory: &Directory,
        blobs: impl Iterator<Item = &'a Blob>,
    ) -> Result<(), StorageError> {
        let live = live_bytes(blobs);
        self.mapped.retain(|pack, _| live.contains_key(pack));
        Format::ALL.iter().try_for_each(|format| {
            directory.remove_numbered(format.extension(), |pack| !live.contains_key(&pack))
        })
    }
}

fn live_bytes<'a>(blobs: impl Iterator<Item = &'a Blob>) -> BTreeMap<u64, usize> {
    let mut live = BTreeMap::new();
    for place in blobs.filter_map(|blob| blob.place) {
        *live.entry(place.pack).or_default() += place.length;
    }
    live
}

#[allow(unsafe_code)]
pub fn map(file: &File) -> std::io::Result<Bytes> {
    // SAFETY: a pack is never written once it is mapped, and the directory is locked.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(file) }?))
}

/// Creates its file at the first blob, and removes it if dropped before [`PackWriter::keep`].
pub struct PackWriter {
    number: u64,
    format: Format,
    path: PathBuf,
    disk: Disk,
    file: Option<BufWriter<DiskFile>>,
    length: usize,
    kept: bool,
}

impl PackWriter {
    /// The blob can be read once the pack is synced and the blob attached.
    pub fn put(&mut self, bytes: &[u8]) -> Result<Blob, StorageError> {
        self.put_checksummed(bytes, crc32fast::hash(bytes))
    }

    fn put_checksummed(&mut self, bytes: &[u8], checksum: u32) -> Result<Blob, StorageError> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(
                self.disk.create(&self.path).map_err(StorageError::io(&self.path))?,
            )),
        };
        file.write_all(bytes).map_err(StorageError::io(&self.path))?;
        let place = Place {
            pack: self.number,
            format: self.format,
            offset: self.length,
            length: bytes.len(),
            checksum,
        };
        self.length += bytes.len();
        Ok(Blob { place: Some(place), ..Blob::default() })
    }

    pub fn sync(&mut self) -> Result<(), StorageError> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.flush().and_then(|()| file.get_ref().sync()).map_err(StorageError::io(&self.path))
    }

    pub fn keep(&mut self) {
        self.kept = true;
    }
}

impl Drop for PackWriter {
    fn drop(&mut self) {
        // A full disk needs the room back now. If this fails, the next checkpoint removes the file.
        if !self.kept && self.file.take().is_some() {
            drop(self.disk.remove(&self.path));
        }
    }
}
