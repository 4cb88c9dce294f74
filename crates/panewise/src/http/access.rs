//! Who may call: the token, and the rules that keep other sites' pages out.

use std::net::IpAddr;
use std::path::PathBuf;

use axum::http::HeaderMap;
use axum::http::uri::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::BoolishValueParser;
use miette::{IntoDiagnostic, WrapErr, bail, ensure};
use subtle::ConstantTimeEq;

use super::failure::{Failure, Kind};

#[derive(Default, clap::Args)]
#[group(id = "secret")]
pub struct Token {
    /// The secret that the server requires, as a bearer token or a password
    #[arg(long, env = "PANEWISE_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// Read the token from a file, which keeps it out of the process list
    #[arg(long, env = "PANEWISE_TOKEN_FILE", value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
}

#[derive(Default, clap::Args)]
#[group(id = "access")]
pub struct Options {
    #[command(flatten)]
    token: Token,
    /// Listen beyond loopback without a token
    #[arg(long, env = "PANEWISE_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
}

impl Token {
    pub fn read(&self) -> miette::Result<Option<String>> {
        let Some(path) = &self.token_file else { return Ok(self.token.clone()) };
        let text = std::fs::read_to_string(path).into_diagnostic();
        text.map(Some).wrap_err_with(|| format!("cannot read the token file {}", path.display()))
    }
}

pub enum Access {
    Token(String),
    /// Whoever can reach the loopback listener under a local name.
    Local,
    Anyone,
}

impl Access {
    pub fn new(listen: IpAddr, options: &Options) -> miette::Result<Self> {
        match options.token.read()?.as_deref().map(str::trim) {
            Some(token) => {
                ensure!(!options.no_auth, "a token and --no-auth contradict each other");
                ensure!(!token.is_empty(), "the token is empty");
                let sendable = token.bytes().all(|byte| byte.is_ascii_graphic());
                ensure!(sendable, "the token must be printable ASCII without spaces");
                Ok(Self::Token(token.to_owned()))
            }
            None if is_loopback(listen) => Ok(Self::Local),
            None if options.no_auth => Ok(Self::Anyone),
            None => bail!(
                help = "give --token-file or --token, or --no-auth to let anyone read and write",
                "{listen} is not a loopback address, and no token is set"
            ),
        }
    }

    /// Takes out every header that [`Self::check`] may have found the token in.
    pub fn remove_token(headers: &mut HeaderMap) {
        headers.remove("authorization");
        headers.remove("x-clickhouse-key");
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Failure> {
        if is_from_another_site(headers) {
            return Err(Failure::new(
                Kind::Forbidden,
                "another site's pages may not call Panewise",
            ));
        }
        match self {
            Self::Token(token) if !presents(headers, token) => Err(Failure::new(
                Kind::Unauthenticated,
                "send the token as a bearer token or as the basic-auth password",
            )),
            // A page whose own name was pointed at loopback counts as same-origin in a browser.
            Self::Local if !header(headers, "host").is_none_or(is_local_host) => Err(Failure::new(
                Kind::Forbidden,
                "without a token, Panewise answers only as localhost or a loopback address",
            )),
            _ => Ok(()),
        }
    }
}

/// A value that is not text reads as empty, which no rule accepts.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn is_local_host(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
    })
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    // The browser's own verdict comes first: it still holds behind a proxy that rewrites `Host`.
    if let Some(site) = header(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    header(headers, "origin").is_some_and(|origin| {
        let hosts = origin.split_once("://").zip(header(headers, "host"));
        !hosts.is_some_and(|((_, theirs), ours)| theirs.eq_ignore_ascii_case(ours))
    })
}

fn presents(headers: &HeaderMap, token: &str) -> bool {
    let key = header(headers, "x-clickhouse-key").map(Vec::from);
    let mut offered =
        header(headers, "authorization").and_then(offered_secret).into_iter().chain(key);
    offered.any(|secret| secret.ct_eq(token.as_bytes()).into())
}

fn offered_secret(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, credentials) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        Some(credentials.trim().into())
    } else if scheme.eq_ignore_ascii_case("basic") {
        let mut pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
        let colon = pair.iter().position(|byte| *byte == b':')?;
        Some(pair.split_off(colon + 1))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(listen: &str, token: Option<&str>, no_auth: bool) -> miette::Result<Access> {
        let token = Token { token: token.map(str::to_owned), token_file: None };
        let options = Options { token, no_auth };
        Access::new(listen.parse().unwrap(), &options)
    }

    #[test]
    fn listening_beyond_loopback_needs_a_token_or_a_choice() {
        for listen in ["0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1"] {
            let refusal = access(listen, None, false).err().unwrap();
            assert!(refusal.to_string().contains("not a loopback address"), "{listen}");
            assert!(matches!(access(listen, Some("secret"), false), Ok(Access::Token(_))));
            assert!(matches!(access(listen, None, true), Ok(Access::Anyone)));
        }
        for listen in ["127.0.0.1", "127.1.2.3", "::1", "::ffff:127.0.0.1"] {
            assert!(matches!(access(listen, None, false), Ok(Access::Local)), "{listen}");
        }
    }

    #[test]
    fn a_token_that_protects_nothing_is_refused() {
        for (token, no_auth) in [("", false), (" \n", false), ("two words", false), ("a", true)] {
            assert!(access("127.0.0.1", Some(token), no_auth).is_err(), "{token:?}");
        }
    }

    #[test]
    fn only_loopback_names_are_local() {
        for host in ["localhost", "LocalHost:9480", "127.0.0.1:9480", "[::1]:9480"] {
            assert!(is_local_host(host), "{host}");
        }
        for host in ["", "localhost.invalid", "127.0.0.1.invalid:9480", "localhost@a.invalid"] {
            assert!(!is_local_host(host), "{host}");
        }
    }
}
