//! Small files in the data directory that are replaced whole, so that a crash leaves either version.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use miette::{IntoDiagnostic, WrapErr};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const WORKLOAD: &str = "last-workload.yaml";
pub const LEARNED: &str = "learned.bin";
pub const REPLICAS: &str = "replicas.yaml";
/// What a backup takes beside the engine's files.
pub const ALL: [&str; 3] = [WORKLOAD, LEARNED, REPLICAS];

/// A comment, so that YAML stays YAML.
fn last_line(contents: &[u8]) -> String {
    format!("\n# crc32 {:08x}\n", crc32fast::hash(contents))
}

pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let staged = path.with_extension("new");
    let mut file = File::create(&staged)?;
    file.write_all(&[contents, last_line(contents).as_bytes()].concat())?;
    file.sync_all()?;
    fs::rename(staged, path)?;
    path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut contents = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    let found = contents.split_off(contents.len().saturating_sub(last_line(&[]).len()));
    if found != last_line(&contents).as_bytes() {
        return Err(io::Error::other("it is damaged, or was edited"));
    }
    Ok(Some(contents))
}

/// As [`read`], with the file's name in the error.
pub fn read_in(dir: &Path, name: &str) -> miette::Result<Option<Vec<u8>>> {
    let path = dir.join(name);
    read(&path).into_diagnostic().wrap_err_with(|| format!("cannot read {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, &serde_json::to_vec(value)?)
}

/// The default if there is no such file.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    read(path)?.map_or_else(|| Ok(T::default()), |json| Ok(serde_json::from_slice(&json)?))
}
