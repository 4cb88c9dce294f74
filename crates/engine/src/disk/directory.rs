//! The lock, the names of files, and the manifest's envelope.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::StorageError;

const MANIFEST: &str = "manifest";
const MAGIC: &[u8; 8] = b"PANEWISE";
const FORMAT: u32 = 1;

/// A data directory, locked for as long as this lives.
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, StorageError> {
        fs::create_dir_all(path).map_err(StorageError::io(path))?;
        let lock_path = path.join("lock");
        let lock = File::create(&lock_path).map_err(StorageError::io(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StorageError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(StorageError::io(&lock_path)(cause)),
        }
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
            fs::remove_file(&path).map_err(StorageError::io(&path))?;
        }
        Ok(())
    }

    /// Makes new and renamed files survive a power cut.
    pub fn sync(&self) -> Result<(), StorageError> {
        File::open(&self.path)
            .and_then(|directory| directory.sync_all())
            .map_err(StorageError::io(&self.path))
    }

    pub fn bytes(&self) -> u64 {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    /// Replaces the manifest in one step, and returns its size. The caller syncs the directory.
    pub fn write_manifest(&self, contents: &impl serde::Serialize) -> Result<u64, StorageError> {
        let draft = self.path.join("manifest.draft");
        let write = || -> io::Result<u64> {
            let mut file = File::create(&draft)?;
            file.write_all(MAGIC)?;
            file.write_all(&FORMAT.to_le_bytes())?;
            // Snappy's framing has a checksum on every block.
            let encoder = snap::write::FrameEncoder::new(Recording { file: &file, failure: None });
            let mut encoder = io::BufWriter::new(encoder);
            let encoded = postcard::to_io(contents, &mut encoder).map(drop);
            let failure = encoder.get_mut().get_mut().failure.take();
            encoded.map_err(|error| failure.map_or_else(|| io::Error::other(error), Into::into))?;
            file.sync_all()?;
            let size = file.metadata()?.len();
            fs::rename(&draft, self.path.join(MANIFEST)).map(|()| size)
        };
        write().map_err(StorageError::io(&draft)).inspect_err(|_| drop(fs::remove_file(&draft)))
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
        let header = bytes.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk());
        let (format, compressed) = header.ok_or_else(|| damaged(&"it is not a manifest"))?;
        let found = u32::from_le_bytes(*format);
        if found != FORMAT {
            return Err(StorageError::UnknownFormat { path, found });
        }
        let mut contents = Vec::new();
        io::copy(&mut snap::read::FrameDecoder::new(compressed), &mut contents)
            .map_err(|error| damaged(&error))?;
        postcard::from_bytes(&contents).map(Some).map_err(|error| damaged(&error))
    }
}

/// Remembers why a write failed, which `postcard` does not pass on.
struct Recording<'a> {
    file: &'a File,
    failure: Option<io::ErrorKind>,
}

impl Write for Recording<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect_err(|error| self.failure = Some(error.kind()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
