//! A backup's form: a tar archive of plain files, of which the last lists the others' checksums.

use std::io::{self, Read, Write};

use tar::{Archive, Builder, Header};

use crate::BackupError;

const CHECKSUMS: &str = "checksums";

pub struct Member {
    pub name: String,
    pub length: u64,
    /// In Unix seconds.
    pub modified: u64,
    pub contents: Box<dyn Read + Send>,
}

/// Sums up what is read through it.
struct Summing<R> {
    inner: R,
    length: u64,
    checksum: crc32fast::Hasher,
}

impl<R> Summing<R> {
    fn new(inner: R) -> Self {
        Self { inner, length: 0, checksum: crc32fast::Hasher::new() }
    }

    fn line(self, name: &str) -> String {
        format!("{:08x} {} {name}\n", self.checksum.finalize(), self.length)
    }
}

impl<R: Read> Read for Summing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.checksum.update(&buffer[..length]);
        self.length += length as u64;
        Ok(length)
    }
}

pub fn write(members: Vec<Member>, out: impl Write) -> io::Result<()> {
    let (mut archive, mut lines) = (Builder::new(out), String::new());
    let mut append = |name: &str, length, modified, contents: &mut dyn Read| {
        let mut header = Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o600);
        header.set_mtime(modified);
        archive.append_data(&mut header, name, contents)
    };
    let newest = members.iter().map(|member| member.modified).max().unwrap_or_default();
    for Member { name, length, modified, contents } in members {
        let mut contents = Summing::new(contents.take(length));
        append(&name, length, modified, &mut contents)?;
        if contents.length < length {
            return Err(io::Error::other(format!("{name} has shrunk meanwhile")));
        }
        lines += &contents.line(&name);
    }
    append(CHECKSUMS, lines.len() as u64, newest, &mut lines.as_bytes())?;
    archive.into_inner()?.flush()
}

/// Hands `take` each file. None can be trusted before this has returned.
pub fn read(
    input: impl Read,
    mut take: impl FnMut(&str, &mut dyn Read) -> Result<(), BackupError>,
) -> Result<(), BackupError> {
    let (mut archive, mut lines) = (Archive::new(input), String::new());
    // Raw, since the extensions for long names would be read into memory whatever their size.
    for entry in archive.entries()?.raw(true) {
        let mut entry = match entry {
            Err(error) if lines.is_empty() && error.raw_os_error().is_none() => break,
            entry => entry?,
        };
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if !entry.header().entry_type().is_file() || !is_plain(&name) {
            return Err(BackupError::Foreign);
        }
        if name == CHECKSUMS {
            let mut listed = Vec::new();
            entry.take(lines.len() as u64 + 1).read_to_end(&mut listed)?;
            return if listed == lines.as_bytes() { Ok(()) } else { Err(BackupError::Damaged) };
        }
        let mut contents = Summing::new(&mut entry);
        take(&name, &mut contents)?;
        io::copy(&mut contents, &mut io::sink())?;
        lines += &contents.line(&name);
    }
    Err(if lines.is_empty() { BackupError::Foreign } else { BackupError::Damaged })
}

/// Such a name cannot lead out of the directory.
fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
