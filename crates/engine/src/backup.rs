//! Copies of a data directory as of one commit, and the way back.
//!
//! A backup holds what a crash at that commit would have left: the last checkpoint, and the log
//! since. So taking one writes nothing, and works on a full disk.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::checkpoint::Checkpoints;
use crate::disk::archive::{self, Member};
use crate::disk::directory::{Directory, LOCK, MANIFEST, RESTORING};
use crate::disk::log::{self, Log};
use crate::disk::pack::{self, Format};
use crate::{BackupError, Engine, StorageError};

/// What a new volume or an earlier attempt may have left in a directory that holds no data.
const NOT_DATA: [&str; 2] = [LOCK, "lost+found"];

/// Its files stay readable when the engine removes them.
pub struct Backup(Vec<Member>);

impl Engine {
    /// Has all that was acknowledged before the call. Writes wait only while the log is opened.
    ///
    /// `others` names the owner's own files in the directory, which it only ever replaces whole.
    pub fn backup(&self, others: &[&str]) -> Result<Backup, StorageError> {
        let _nothing_is_removed = self.checkpoints.lock();
        Backup::collect(&self.directory, others, || self.log.lock())
    }
}

impl Backup {
    /// As [`Engine::backup`], for a directory that no engine has open.
    pub fn of_directory(path: &Path, others: &[&str]) -> Result<Self, StorageError> {
        Self::collect(&Directory::lock_existing(path)?, others, || ())
    }

    fn collect<Pause>(
        directory: &Directory,
        others: &[&str],
        pause_writes: impl FnOnce() -> Pause,
    ) -> Result<Self, StorageError> {
        let mut members = vec![member(&directory.named(MANIFEST), Ok)?];
        for extension in Format::ALL.map(Format::extension) {
            for number in directory.numbers(extension)? {
                // Mapped, since there may be more of them than a process can have open.
                let mapped = |file: File| pack::map(&file).map(Cursor::new);
                members.push(member(&directory.numbered(number, extension), mapped)?);
            }
        }
        let _paused = pause_writes();
        for number in directory.numbers(log::EXTENSION)? {
            members.push(member(&directory.numbered(number, log::EXTENSION), Ok)?);
        }
        for path in others.iter().map(|name| directory.named(name)) {
            if path.try_exists().map_err(StorageError::io(&path))? {
                members.push(member(&path, Ok)?);
            }
        }
        Ok(Self(members))
    }

    pub fn write(self, out: impl Write) -> io::Result<()> {
        archive::write(self.0, out)
    }

    /// Whether what [`Self::write`] wrote is whole and unchanged.
    pub fn verify(written: impl Read) -> Result<(), BackupError> {
        archive::read(written, |_, _| Ok(()))
    }

    /// Into a new or empty directory, which stays empty if this fails.
    pub fn restore(written: impl Read, path: &Path) -> Result<(), BackupError> {
        let directory = Directory::lock(path)?;
        let mut entries = fs::read_dir(path).map_err(StorageError::io(path))?.flatten();
        if entries.any(|entry| !NOT_DATA.iter().any(|name| entry.file_name() == *name)) {
            return Err(BackupError::NotEmpty(path.to_owned()));
        }
        let mut created = Vec::new();
        unpack(written, &directory, &mut created)
            .inspect_err(|_| created.iter().for_each(|path| drop(fs::remove_file(path))))
    }
}

/// The manifest gets its name last, so that an engine refuses what a crash leaves of the rest.
fn unpack(
    written: impl Read,
    directory: &Directory,
    created: &mut Vec<PathBuf>,
) -> Result<(), BackupError> {
    let draft = directory.named(RESTORING);
    archive::read(written, |name, contents| {
        if created.is_empty() != (name == MANIFEST) {
            return Err(BackupError::Foreign);
        }
        let path = if name == MANIFEST { draft.clone() } else { directory.named(name) };
        let mut file = File::create_new(&path).map_err(StorageError::io(&path))?;
        created.push(path.clone());
        io::copy(&mut io::BufReader::with_capacity(1 << 18, contents), &mut file)?;
        Ok(file.sync_all().map_err(StorageError::io(&path))?)
    })?;
    directory.sync()?;
    fs::rename(&draft, directory.named(MANIFEST)).map_err(StorageError::io(&draft))?;
    Ok(directory.sync()?)
}

/// As long as the file is now.
fn member<R: Read + Send + 'static>(
    path: &Path,
    reader: impl FnOnce(File) -> io::Result<R>,
) -> Result<Member, StorageError> {
    let open = || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Member {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            length: metadata.len(),
            modified: metadata.mtime().try_into().unwrap_or_default(),
            contents: Box::new(reader(file)?),
        })
    };
    open().map_err(StorageError::io(path))
}

/// Reads all that a directory holds, and changes nothing. No engine may have it open.
pub fn check_directory(path: &Path) -> Result<(), StorageError> {
    let directory = Directory::lock_existing(path)?;
    Log::read(&directory, Checkpoints::check(&directory)?, |_| Ok(())).map(drop)
}
