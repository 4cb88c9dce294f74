//! Every change that a running engine makes to its files, so that a test can cut the power at any.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// Of an empty file, in the place of any that has the name.
    Create(&'a Path),
    Write {
        path: &'a Path,
        offset: u64,
        bytes: &'a [u8],
    },
    Truncate {
        path: &'a Path,
        length: u64,
    },
    Sync(&'a Path),
    Rename {
        from: &'a Path,
        to: &'a Path,
    },
    Remove(&'a Path),
    SyncDirectory,
}

type Witness = dyn Fn(Operation<'_>) -> io::Result<()> + Send + Sync;

#[derive(Clone, Default)]
pub struct Disk(Option<Arc<Witness>>);

impl Disk {
    /// The witness sees each operation first, and its error takes the operation's place.
    pub fn witnessed_by(
        witness: impl Fn(Operation<'_>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Arc::new(witness)))
    }

    fn announce(&self, operation: Operation<'_>) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |witness| witness(operation))
    }

    pub(super) fn create(&self, path: &Path) -> io::Result<DiskFile> {
        self.announce(Operation::Create(path))?;
        Ok(DiskFile { file: File::create(path)?, path: path.into(), length: 0, disk: self.clone() })
    }

    /// To go on writing after its first `length` bytes.
    pub(super) fn reopen(&self, path: &Path, length: u64) -> io::Result<DiskFile> {
        let file = File::options().write(true).open(path)?;
        Ok(DiskFile { file, path: path.into(), length, disk: self.clone() })
    }

    pub(super) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.announce(Operation::Rename { from, to })?;
        fs::rename(from, to)
    }

    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        self.announce(Operation::Remove(path))?;
        fs::remove_file(path)
    }

    pub(super) fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.announce(Operation::SyncDirectory)?;
        File::open(path)?.sync_all()
    }
}

/// A file that is written from its start to its end.
pub struct DiskFile {
    file: File,
    pub path: PathBuf,
    /// Where the next write goes.
    pub length: u64,
    disk: Disk,
}

impl DiskFile {
    /// Cuts off whatever lies beyond its length.
    pub fn truncate(&self) -> io::Result<()> {
        self.disk.announce(Operation::Truncate { path: &self.path, length: self.length })?;
        self.file.set_len(self.length)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.disk.announce(Operation::Sync(&self.path))?;
        self.file.sync_data()
    }
}

impl Write for DiskFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.announce(Operation::Write { path: &self.path, offset: self.length, bytes })?;
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
