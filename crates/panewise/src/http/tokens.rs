//! The secrets that a server takes and a command sends, from flags and files.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_model::Right;
use subtle::ConstantTimeEq;

#[derive(Default, clap::Args)]
#[group(id = "secret")]
pub struct Token {
    /// The secret that the server requires, as a bearer token or a password
    #[arg(long, env = "PANEWISE_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    pub(super) token: Option<String>,
    /// Read tokens from a file, one a line, which keeps them out of the process list
    #[arg(long, env = "PANEWISE_TOKEN_FILE", value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
}

#[derive(Default, clap::Args)]
#[group(id = "tokens")]
pub struct Options {
    #[command(flatten)]
    pub(super) writers: Token,
    /// A secret that may query, and do nothing else
    #[arg(long, env = "PANEWISE_READ_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    #[arg(value_name = "TOKEN")]
    read_token: Option<String>,
    /// Read such tokens from a file, one a line
    #[arg(long, env = "PANEWISE_READ_TOKEN_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "read_token")]
    read_token_file: Option<PathBuf>,
}

impl Token {
    pub fn read(&self) -> miette::Result<Vec<String>> {
        read(self.token.as_deref(), self.token_file.as_deref())
    }
}

/// No message repeats a token.
fn read(given: Option<&str>, file: Option<&Path>) -> miette::Result<Vec<String>> {
    let text = match (file, given) {
        (Some(path), _) => (std::fs::read_to_string(path).into_diagnostic())
            .wrap_err_with(|| format!("cannot read the token file {}", path.display()))?,
        (None, Some(token)) => token.to_owned(),
        (None, None) => return Ok(Vec::new()),
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let tokens: Vec<_> = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    ensure!(!tokens.is_empty(), "the token is empty");
    let sendable = tokens.concat().bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(sendable, "the token must be printable ASCII without spaces");
    Ok(tokens)
}

pub struct Tokens(Vec<(String, Right)>);

impl Tokens {
    /// `None` if no token is set.
    pub fn read(options: &Options) -> miette::Result<Option<Self>> {
        let writers = options.writers.read()?;
        let readers = read(options.read_token.as_deref(), options.read_token_file.as_deref())?;
        let is_shared = readers.iter().any(|token| writers.contains(token));
        ensure!(!is_shared, "a read-only token is also a token that may write");
        let writers = writers.into_iter().map(|token| (token, Right::Write));
        let all = Vec::from_iter(writers.chain(readers.into_iter().map(|it| (it, Right::Read))));
        Ok((!all.is_empty()).then_some(Self(all)))
    }

    pub fn right_of(&self, secret: &[u8]) -> Option<Right> {
        let known = self.0.iter().find(|(token, _)| token.as_bytes().ct_eq(secret).into());
        known.map(|(_, right)| *right)
    }
}
