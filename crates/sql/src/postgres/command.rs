//! Cuts a query string into statements, and picks out those that concern the session itself.
//!
//! Only tokens are read here, so that a query whose plan is cached is never parsed.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::catalog;
use super::failure::{Failure, code};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// With the settings that its modes stand for.
    Begin(Vec<(String, String)>),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set {
        values: Vec<(String, String)>,
        is_local: bool,
    },
    /// `None` is `ALL`, here and in the next two.
    Reset {
        name: Option<String>,
        tag: &'static str,
    },
    Show(Option<String>),
    Deallocate(Option<String>),
    DiscardAll,
    Query {
        sql: String,
        may_read_catalog: bool,
    },
    /// Whatever changes a table or its rows.
    Write(String),
}

pub fn split(text: &str) -> Result<Vec<Command>, Failure> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
    let tokens = tokens
        .map_err(|error| Failure::new(code::SYNTAX_ERROR, format!("syntax error: {error}")))?;
    let mut offsets = Offsets { text, offset: 0, location: Location::new(1, 1) };
    let mut commands = Vec::new();
    for statement in tokens.split(|token| token.token == Token::SemiColon) {
        let solid = statement.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
        let solid: Vec<_> = solid.collect();
        if let (Some(first), Some(last)) = (solid.first(), solid.last()) {
            let sql = &text[offsets.of(first.span.start)..offsets.of(last.span.end)];
            commands
                .push(classify(sql, &solid.iter().map(|token| &token.token).collect::<Vec<_>>())?);
        }
    }
    Ok(commands)
}

/// Turns the tokenizer's ascending lines and columns into byte offsets.
struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl Offsets<'_> {
    fn of(&mut self, wanted: Location) -> usize {
        for character in self.text[self.offset..].chars() {
            if self.location >= wanted {
                break;
            }
            let Location { line, column } = self.location;
            self.location = if character == '\n' {
                Location::new(line + 1, 1)
            } else {
                Location::new(line, column + 1)
            };
            self.offset += character.len_utf8();
        }
        self.offset
    }
}

fn classify(sql: &str, tokens: &[&Token]) -> Result<Command, Failure> {
    let verb = tokens.first().map(|token| spelling(token)).unwrap_or_default();
    match verb.as_str() {
        "begin" | "start" | "commit" | "end" | "rollback" | "abort" | "savepoint" | "release"
        | "set" | "reset" | "show" | "deallocate" | "discard" => {
            let words: Vec<_> = tokens.iter().map(|token| spelling(token)).collect();
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            session_command(&words).ok_or_else(|| {
                let cause = format!("this form of {} is not supported", verb.to_uppercase());
                Failure::new(code::FEATURE_NOT_SUPPORTED, cause)
            })
        }
        "select" | "with" | "values" | "table" | "explain" | "describe" | "(" => {
            Ok(Command::Query { sql: sql.into(), may_read_catalog: catalog::is_mentioned(tokens) })
        }
        _ => Ok(Command::Write(sql.into())),
    }
}

/// Bare words fold to lower case, and quoted text loses its quotes.
fn spelling(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
        other => other.to_string(),
    }
}

fn session_command(words: &[&str]) -> Option<Command> {
    let (verb, rest) = words.split_first()?;
    let unadorned = match rest {
        ["work" | "transaction", rest @ ..] => rest,
        _ => rest,
    };
    let one_or_all = |name: String| (name != "all").then_some(name);
    Some(match (*verb, rest, unadorned) {
        ("begin", _, modes) | ("start", ["transaction", ..], modes) => {
            Command::Begin(settings_of(modes, "")?)
        }
        ("commit" | "end", _, [] | ["and", "no", "chain"]) => Command::Commit,
        ("rollback" | "abort", _, [] | ["and", "no", "chain"]) => Command::Rollback,
        ("rollback", _, ["to", name] | ["to", "savepoint", name]) => {
            Command::RollbackTo((*name).into())
        }
        ("savepoint", [name], _) => Command::Savepoint((*name).into()),
        ("release", [name] | ["savepoint", name], _) => Command::Release((*name).into()),
        ("set", ["session", "characteristics", "as", "transaction", modes @ ..], _) => {
            Command::Set { values: settings_of(modes, "default_")?, is_local: false }
        }
        ("set", ["transaction", ..], modes) => {
            Command::Set { values: settings_of(modes, "")?, is_local: true }
        }
        ("set", ["local", assignment @ ..], _) => set(assignment, true)?,
        ("set", ["session", assignment @ ..] | assignment, _) => set(assignment, false)?,
        ("reset", name, _) => {
            Command::Reset { name: one_or_all(setting_name(name)?), tag: "RESET" }
        }
        ("show", name, _) => Command::Show(one_or_all(setting_name(name)?)),
        ("deallocate", [name] | ["prepare", name], _) => {
            Command::Deallocate(one_or_all((*name).into()))
        }
        ("discard", ["all"], _) => Command::DiscardAll,
        _ => return None,
    })
}

fn setting_name(words: &[&str]) -> Option<String> {
    match words {
        ["time", "zone"] => Some("timezone".into()),
        ["transaction", "isolation", "level"] => Some("transaction_isolation".into()),
        [_] | [_, ".", _] => Some(words.concat()),
        _ => None,
    }
}

fn set(assignment: &[&str], is_local: bool) -> Option<Command> {
    let (name, value) = match assignment {
        ["time", "zone", "local"] => ("timezone".into(), &["default"][..]),
        ["time", "zone", value @ ..] => ("timezone".into(), value),
        ["names", value @ ..] => ("client_encoding".into(), value),
        ["schema", value @ ..] => ("search_path".into(), value),
        _ => {
            let sign = assignment.iter().position(|word| matches!(*word, "=" | "to"))?;
            (setting_name(&assignment[..sign])?, &assignment[sign + 1..])
        }
    };
    Some(match value {
        [] => return None,
        ["default"] if !is_local => Command::Reset { name: Some(name), tag: "SET" },
        _ => {
            let items: Vec<_> = value.split(|word| *word == ",").map(<[_]>::concat).collect();
            Command::Set { values: vec![(name, items.join(", "))], is_local }
        }
    })
}

fn settings_of(mut modes: &[&str], prefix: &str) -> Option<Vec<(String, String)>> {
    let mut settings = Vec::new();
    loop {
        let (name, value, rest) = match modes {
            [] => return Some(settings),
            [",", rest @ ..] | ["deferrable", rest @ ..] | ["not", "deferrable", rest @ ..] => {
                modes = rest;
                continue;
            }
            ["read", "only", rest @ ..] => ("read_only", "on".into(), rest),
            ["read", "write", rest @ ..] => ("read_only", "off".into(), rest),
            ["isolation", "level", "serializable", rest @ ..] => {
                ("isolation", "serializable".into(), rest)
            }
            ["isolation", "level", first, second, rest @ ..] => {
                ("isolation", format!("{first} {second}"), rest)
            }
            _ => return None,
        };
        settings.push((format!("{prefix}transaction_{name}"), value));
        modes = rest;
    }
}
