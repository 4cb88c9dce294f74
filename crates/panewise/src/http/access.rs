//! Who may call and to do what, and the rules that keep other sites' pages out.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{Extensions, HeaderMap};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::BoolishValueParser;
use miette::{bail, ensure};
use panewise_model::Right;

use super::failure::{Failure, Kind};
use super::tokens::{self, Tokens};

#[derive(Default, clap::Args)]
#[group(id = "access")]
pub struct Options {
    #[command(flatten)]
    tokens: tokens::Options,
    /// Listen beyond loopback without a token
    #[arg(long, env = "PANEWISE_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
}

pub enum Access {
    Token(Tokens),
    /// Whoever can reach the loopback listener under a local name.
    Local,
    Anyone,
}

impl Access {
    pub fn new(listen: IpAddr, options: &Options) -> miette::Result<Self> {
        match Tokens::read(&options.tokens)? {
            Some(tokens) => {
                ensure!(!options.no_auth, "a token and --no-auth contradict each other");
                Ok(Self::Token(tokens))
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

    pub fn check(&self, headers: &HeaderMap) -> Result<Right, Failure> {
        if is_from_another_site(headers) {
            return Err(Failure::new(
                Kind::Forbidden,
                "another site's pages may not call Panewise",
            ));
        }
        match self {
            Self::Token(tokens) => {
                offered(headers).find_map(|it| tokens.right_of(&it)).ok_or_else(|| {
                    let advice = "send the token as a bearer token or as the basic-auth password";
                    Failure::new(Kind::Unauthenticated, advice)
                })
            }
            // A page whose own name was pointed at loopback counts as same-origin in a browser.
            Self::Local if !header(headers, "host").is_none_or(is_local_host) => Err(Failure::new(
                Kind::Forbidden,
                "without a token, Panewise answers only as localhost or a loopback address",
            )),
            Self::Local | Self::Anyone => Ok(Right::Write),
        }
    }
}

/// What the guard found that a request may do.
pub fn right(request: &Extensions) -> Right {
    request.get().copied().unwrap_or(Right::Read)
}

pub fn require_write(request: &Extensions, path: &str) -> Result<(), Failure> {
    let cause = || format!("a read-only token can only query, and this call to {path} does more");
    (right(request) == Right::Write)
        .then_some(())
        .ok_or_else(|| Failure::new(Kind::Forbidden, cause()))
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

fn offered(headers: &HeaderMap) -> impl Iterator<Item = Vec<u8>> {
    let key = header(headers, "x-clickhouse-key").map(Vec::from);
    header(headers, "authorization").and_then(offered_secret).into_iter().chain(key)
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
        let mut options = Options { no_auth, ..Options::default() };
        options.tokens.writers.token = token.map(str::to_owned);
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
