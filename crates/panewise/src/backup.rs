//! The `backup`, `restore` and `check` commands.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use axum::http::Request;
use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_engine::{Backup, check_directory};

use crate::place::{self, Place};
use crate::saved;
use crate::serve::DEFAULT_DATA_DIR;
use crate::terminal::print;

pub(crate) const PATH: &str = "/panewise/v1/backup";
const BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The tar archive to write, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    place: place::Options,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `panewise backup` wrote, or - for standard input
    file: PathBuf,
    /// A new or empty directory
    #[arg(long, env = "PANEWISE_DATA_DIR", value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A directory that no server is using
    #[arg(long, env = "PANEWISE_DATA_DIR", value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
}

pub fn run(Args { file, place }: Args) -> miette::Result<()> {
    if file == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "a backup is not text: redirect it, or name a file");
        return copy(place.find(false)?, io::stdout().lock());
    }
    let shown = file.display();
    let is_special = file.metadata().is_ok_and(|found| !found.is_file());
    ensure!(!is_special, help = "name a file, or - for standard output", "{shown} is not a file");
    let (place, cannot_write) = (place.find(false)?, || format!("cannot write {shown}"));
    // An earlier backup of that name is replaced only by a whole one.
    let dir = file.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".panewise-backup-").tempfile_in(dir);
    let draft = draft.into_diagnostic().wrap_err_with(cannot_write)?;
    copy(place, draft.as_file())?;
    let keep = || {
        draft.as_file().sync_all()?;
        let length = draft.persist(&file)?.metadata()?.len();
        File::open(dir)?.sync_all().map(|()| length)
    };
    let length = keep().into_diagnostic().wrap_err_with(cannot_write)?;
    print(&format!("Wrote {} to {shown}\n", indicatif::HumanBytes(length)))
}

fn copy(place: Place, out: impl Write) -> miette::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let copied = match place {
        Place::Directory(path) => {
            let backup = Backup::of_directory(&path, &saved::ALL).into_diagnostic()?;
            backup.write(out).into_diagnostic()
        }
        Place::Server(remote) => {
            let download = remote.send(Request::get(PATH).body(&[][..]).into_diagnostic()?)?;
            if !download.is_success() {
                return download.whole()?.accepted().map(drop);
            }
            let mut copying = Copying { from: download, to: &mut out };
            Backup::verify(&mut copying).into_diagnostic().and_then(|()| {
                io::copy(&mut copying, &mut io::sink()).and(copying.to.flush()).into_diagnostic()
            })
        }
    };
    copied.wrap_err("the backup is not complete")
}

/// Writes down what is read through it.
struct Copying<R, W> {
    from: R,
    to: W,
}

impl<R: Read, W: Write> Read for Copying<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.from.read(buffer)?;
        self.to.write_all(&buffer[..length]).map(|()| length)
    }
}

pub fn restore(RestoreArgs { file, data_dir }: RestoreArgs) -> miette::Result<()> {
    let input: Box<dyn Read> = if file == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        let opened = File::open(&file).into_diagnostic();
        Box::new(opened.wrap_err_with(|| format!("cannot read {}", file.display()))?)
    };
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    (Backup::restore(&mut input, &data_dir).into_diagnostic())
        .wrap_err_with(|| format!("cannot restore {}", file.display()))?;
    // Whoever feeds a pipe would fail on the archive's padding.
    drop(io::copy(&mut input, &mut io::sink()));
    read_all(&data_dir).wrap_err("the backup is restored as it was taken, but has a fault")?;
    print(&format!("Restored into {}\n", data_dir.display()))
}

pub fn check(CheckArgs { data_dir }: CheckArgs) -> miette::Result<()> {
    read_all(&data_dir)?;
    print(&format!("{} is intact\n", data_dir.display()))
}

fn read_all(dir: &Path) -> miette::Result<()> {
    check_directory(dir).into_diagnostic()?;
    saved::ALL.iter().try_for_each(|name| saved::read_in(dir, name).map(drop))
}
