//! What a disk holds for sure, and what a power cut may do to the rest.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use panewise_engine::DiskOperation as Operation;
use rand::prelude::*;

const SECTOR: usize = 512;

#[derive(Clone)]
enum Edit {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

#[derive(Clone, Default)]
struct File {
    synced: Vec<u8>,
    unsynced: Vec<Edit>,
}

/// Names that change at once. A file is known by its position.
type Naming = Vec<(PathBuf, Option<usize>)>;

#[derive(Default)]
pub struct Model {
    files: Vec<File>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    unsynced_namings: Vec<Naming>,
    pub operations: usize,
    /// The numbers of the operations that fail.
    pub failing: std::ops::Range<usize>,
}

fn edit(bytes: &mut Vec<u8>, edit: &Edit) {
    match edit {
        Edit::Truncate(length) => bytes.resize(*length, 0),
        Edit::Write(offset, new) => {
            bytes.resize(bytes.len().max(offset + new.len()), 0);
            bytes[*offset..][..new.len()].copy_from_slice(new);
        }
    }
}

fn rename(names: &mut BTreeMap<PathBuf, usize>, naming: &Naming) {
    for (name, file) in naming.iter().cloned() {
        match file {
            Some(file) => names.insert(name, file),
            None => names.remove(&name),
        };
    }
}

impl Model {
    pub fn witness(&mut self, operation: Operation<'_>) -> io::Result<()> {
        self.operations += 1;
        if self.failing.contains(&(self.operations - 1)) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut edit_of = |path: &Path, edit| {
            self.names.get(path).inspect(|file| self.files[**file].unsynced.push(edit));
        };
        match operation {
            Operation::Write { path, offset, bytes } => {
                edit_of(path, Edit::Write(offset as usize, bytes.to_vec()));
            }
            Operation::Truncate { path, length } => edit_of(path, Edit::Truncate(length as usize)),
            Operation::Create(path) if self.names.contains_key(path) => {
                edit_of(path, Edit::Truncate(0))
            }
            Operation::Create(path) => {
                self.files.push(File::default());
                self.name(vec![(path.into(), Some(self.files.len() - 1))]);
            }
            Operation::Sync(path) => {
                let File { synced, unsynced } = &mut self.files[self.names[path]];
                unsynced.drain(..).for_each(|it| edit(synced, &it));
            }
            Operation::Rename { from, to } => {
                self.name(vec![(to.into(), Some(self.names[from])), (from.into(), None)]);
            }
            Operation::Remove(path) => self.name(vec![(path.into(), None)]),
            Operation::SyncDirectory => {
                (self.synced_names, self.unsynced_namings) = (self.names.clone(), Vec::new());
            }
        }
        Ok(())
    }

    fn name(&mut self, naming: Naming) {
        rename(&mut self.names, &naming);
        self.unsynced_namings.push(naming);
    }

    /// Otherwise the engine has changed a file unseen.
    pub fn assert_is_true_to(&self, directory: &Path) {
        assert_eq!(stored(directory), Vec::from_iter(self.names.keys().cloned()));
        for (path, file) in &self.names {
            let File { mut synced, unsynced } = self.files[*file].clone();
            unsynced.iter().for_each(|it| edit(&mut synced, it));
            assert!(std::fs::read(path).unwrap() == synced, "{}", path.display());
        }
    }

    /// Each unsynced change is kept, lost or torn, whatever happens to the others.
    pub fn cut_power(&mut self, directory: &Path, random: &mut StdRng) {
        for naming in self.unsynced_namings.drain(..).filter(|_| random.random()) {
            rename(&mut self.synced_names, &naming);
        }
        self.names.clone_from(&self.synced_names);
        stored(directory).iter().for_each(|path| std::fs::remove_file(path).unwrap());
        for (path, file) in &self.names {
            let File { synced, unsynced } = &mut self.files[*file];
            for mut change in unsynced.drain(..) {
                match (&mut change, random.random_range(0..4)) {
                    (_, 0) => continue,
                    (Edit::Write(_, bytes), 1) => {
                        bytes.truncate(random.random_range(0..=bytes.len()))
                    }
                    (Edit::Write(_, bytes), 2) => {
                        bytes
                            .chunks_mut(SECTOR)
                            .filter(|_| random.random())
                            .for_each(|it| it.fill(0));
                    }
                    _ => {}
                }
                edit(synced, &change);
            }
            std::fs::write(path, synced).unwrap();
        }
    }
}

fn stored(directory: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|path| !path.ends_with("lock")));
    paths.sort();
    paths
}
