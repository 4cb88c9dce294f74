//! The files that one checkpoint writes. Blobs that will be deleted together share a pack.

use crate::disk::directory::Directory;
use crate::disk::pack::{Format, PackWriter, Packs};

pub struct Writers<'a> {
    pub packs: &'a mut Packs,
    directory: &'a Directory,
    pub raw: PackWriter,
    pub sealed: PackWriter,
    /// Tails and each level's newest tile, which the next checkpoint replaces.
    pub open: PackWriter,
    parquet: Vec<PackWriter>,
}

impl<'a> Writers<'a> {
    pub fn new(packs: &'a mut Packs, directory: &'a Directory) -> Self {
        let [raw, sealed, open] = [(); 3].map(|()| packs.writer(directory, Format::Blobs));
        Self { packs, directory, raw, sealed, open, parquet: Vec::new() }
    }

    /// For one blob, so that other programs can read the file.
    pub fn parquet(&mut self) -> &mut PackWriter {
        self.parquet.push_mut(self.packs.writer(self.directory, Format::Parquet))
    }

    pub fn into_all(self) -> Vec<PackWriter> {
        [self.raw, self.sealed, self.open].into_iter().chain(self.parquet).collect()
    }
}
