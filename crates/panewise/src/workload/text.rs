//! A workload as it was written, and its copy in the data directory.

use std::fs;
use std::path::Path;

use miette::{IntoDiagnostic, WrapErr};

use super::Declared;
use crate::saved;

#[derive(Clone, PartialEq, Eq)]
pub struct WorkloadText {
    pub file_name: String,
    pub text: String,
}

impl WorkloadText {
    pub fn read(path: &Path) -> miette::Result<Self> {
        let text = fs::read_to_string(path)
            .into_diagnostic()
            .wrap_err_with(|| format!("cannot read the workload {}", path.display()))?;
        Ok(Self { file_name: path.display().to_string(), text })
    }

    pub(crate) fn declared(&self) -> miette::Result<Declared<'_>> {
        Declared::read(&self.file_name, &self.text)
    }

    /// The one last given for the directory, or else the empty workload.
    pub(crate) fn saved(dir: &Path) -> miette::Result<Self> {
        panewise_engine::check_format(dir)
            .into_diagnostic()
            .wrap_err("cannot open the data directory")?;
        let text = saved::read_in(dir, saved::WORKLOAD)
            .wrap_err("cannot use the saved workload: give one with --workload")?;
        let text = String::from_utf8(text.unwrap_or_default()).into_diagnostic()?;
        Ok(Self { file_name: dir.join(saved::WORKLOAD).display().to_string(), text })
    }

    pub(crate) fn save(&self, dir: &Path) -> miette::Result<()> {
        (saved::write(&dir.join(saved::WORKLOAD), self.text.as_bytes()).into_diagnostic())
            .wrap_err_with(|| {
                format!("cannot save the workload in the data directory {}", dir.display())
            })
    }
}
