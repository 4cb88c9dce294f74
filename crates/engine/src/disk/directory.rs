//! The lock, the names of files, and the manifest's envelope.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::writes::{Disk, DiskFile};
use crate::StorageError;

pub const LOCK: &str = "lock";
pub const MANIFEST: &str = "manifest";
/// The manifest, until a restore is complete.
pub const RESTORING: &str = "manifest.restoring";
const MAGIC: &[u8; 8] = b"PANEWISE";
/// Of every file in the directory. The stored sample of each format must go on opening.
pub const FORMAT: u32 = 1;
const HEADER_BYTES: usize = MAGIC.len() + 4;

/// A data directory, locked for as long as this lives.
pub struct Directory {
    path: PathBuf,
    pub disk: Disk,
    lock: File,
}

/// Closing is not enough: a child process that is just being started shares the lock.
impl Drop for Directory {
    fn drop(&mut self) {
        drop(self.lock.unlock());
    }
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, StorageError> {
        check_format(path)?;
        create(path).map_err(StorageError::io(path))?;
        let lock_path = path.join(LOCK);
        let lock = File::options().create(true).append(true).open(&lock_path);
        let lock = lock.map_err(StorageError::io(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), disk: Disk::default(), lock }),
            Err(TryLockError::WouldBlock) => Err(StorageError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(StorageError::io(&lock_path)(cause)),
        }
    }

    pub fn lock_existing(path: &Path) -> Result<Self, StorageError> {
        let manifest = path.join(MANIFEST);
        fs::metadata(&manifest).map_err(StorageError::io(&manifest))?;
        Self::lock(path)
    }

    pub fn named(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn numbered(&self, number: u64, extension: &str) -> PathBuf {
        self.path.join(format!("{number:016}.{extension}"))
    }

    /// The numbers of the files that [`Self::numbered`] names, in order.
    pub fn numbers(&self, extension: &str) -> Result<Vec<u64>, StorageError> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(StorageError::io(&self.path))? {
            let path = entry.map_err(StorageError::io(&self.path))?.path();
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            numbers.extend(number.filter(|number| self.numbered(*number, extension) == path));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn remove_numbered(
        &self,
        extension: &str,
        unwanted: impl Fn(u64) -> bool,
    ) -> Result<(), StorageError> {
        for number in self.numbers(extension)?.into_iter().filter(|number| unwanted(*number)) {
            let path = self.numbered(number, extension);
            self.disk.remove(&path).map_err(StorageError::io(&path))?;
        }
        Ok(())
    }

    /// Makes new and renamed files survive a power cut.
    pub fn sync(&self) -> Result<(), StorageError> {
        self.disk.sync_directory(&self.path).map_err(StorageError::io(&self.path))
    }

    pub fn bytes(&self) -> u64 {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    /// Replaces the manifest in one step, and returns its size. The caller syncs the directory.
    pub fn write_manifest(&self, contents: &impl serde::Serialize) -> Result<u64, StorageError> {
        let draft = self.path.join("manifest.draft");
        let write = || -> io::Result<u64> {
            let mut file = self.disk.create(&draft)?;
            file.write_all(MAGIC)?;
            file.write_all(&FORMAT.to_le_bytes())?;
            // Snappy's framing has a checksum on every block.
            let encoder =
                snap::write::FrameEncoder::new(FailureKeeper { file: &mut file, failure: None });
            let mut encoder = io::BufWriter::new(encoder);
            let encoded = postcard::to_io(contents, &mut encoder).map(drop);
            let failure = encoder.get_mut().get_mut().failure.take();
            encoded.map_err(|error| failure.map_or_else(|| io::Error::other(error), Into::into))?;
            drop(encoder);
            file.sync()?;
            self.disk.rename(&draft, &self.path.join(MANIFEST)).map(|()| file.length)
        };
        write().map_err(StorageError::io(&draft)).inspect_err(|_| drop(self.disk.remove(&draft)))
    }

    /// `None` in a new directory.
    pub fn read_manifest<T: serde::de::DeserializeOwned>(&self) -> Result<Option<T>, StorageError> {
        let path = self.path.join(MANIFEST);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(StorageError::io(&path))?,
        };
        let damaged = |cause: &dyn std::fmt::Display| {
            StorageError::Damaged(format!("{}: {cause}", path.display()))
        };
        let compressed = after_header(&path, &bytes)?;
        let mut contents = Vec::new();
        io::copy(&mut snap::read::FrameDecoder::new(compressed), &mut contents)
            .map_err(|error| damaged(&error))?;
        postcard::from_bytes(&contents).map(Some).map_err(|error| damaged(&error))
    }
}

/// With its parents. Each new name is synced, or a power cut could take all the files with it.
fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

/// Whether this version knows the directory's format. Nothing else in it may be read before.
pub fn check_format(directory: &Path) -> Result<(), StorageError> {
    let (path, mut header) = (directory.join(MANIFEST), Vec::new());
    let read = |file: File| file.take(HEADER_BYTES as u64).read_to_end(&mut header);
    match File::open(&path).and_then(read) {
        Ok(_) => after_header(&path, &header).map(drop),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(StorageError::io(&path)(error)),
    }
}

fn after_header<'a>(path: &Path, manifest: &'a [u8]) -> Result<&'a [u8], StorageError> {
    let foreign = || StorageError::Damaged(format!("{}: it is not a manifest", path.display()));
    let header = manifest.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk());
    let (format, rest) = header.ok_or_else(foreign)?;
    match u32::from_le_bytes(*format) {
        FORMAT => Ok(rest),
        found => Err(StorageError::UnknownFormat { path: path.to_owned(), found }),
    }
}

/// Remembers why a write failed, which `postcard` does not pass on.
struct FailureKeeper<'a> {
    file: &'a mut DiskFile,
    failure: Option<io::ErrorKind>,
}

impl Write for FailureKeeper<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect_err(|error| self.failure = Some(error.kind()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
