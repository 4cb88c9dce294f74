//! Notices edits of the workload file.

use std::path::{Path, PathBuf};

use crate::workload::WorkloadText;

/// The file is read, not asked for its age, since a copy or a swapped link may keep that.
pub struct Watch {
    path: PathBuf,
    /// The text, or why it could not be read.
    last_read: Result<String, String>,
    reported: Result<String, String>,
}

impl Watch {
    /// `None` for a pipe, which would read as empty the second time.
    pub fn new(path: &Path, running: &WorkloadText) -> Option<Self> {
        let text = Ok(running.text.clone());
        path.is_file().then(|| Self {
            path: path.to_owned(),
            last_read: text.clone(),
            reported: text,
        })
    }

    /// Each edit, once. It must be read twice running, since an editor empties a file to save it.
    pub fn edit(&mut self) -> Option<miette::Result<WorkloadText>> {
        let workload = WorkloadText::read(&self.path);
        let read = workload.as_ref().map(|it| it.text.clone()).map_err(ToString::to_string);
        let is_settled = std::mem::replace(&mut self.last_read, read) == self.last_read;
        (is_settled && self.last_read != self.reported).then(|| {
            self.reported.clone_from(&self.last_read);
            workload
        })
    }
}
