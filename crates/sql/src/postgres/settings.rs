//! A session's settings. Each is honoured, cannot change a result, or takes only the value in force.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono_tz::{TZ_VARIANTS, Tz};

use super::failure::{Failure, code};

/// Clients choose their catalog queries by this version.
pub const SERVER_VERSION: &str = concat!("16.0 (Panewise ", env!("CARGO_PKG_VERSION"), ")");

enum Rule {
    ReadOnly,
    /// Any value will do, since results do not depend on it.
    Free,
    /// Every item of the value must be one of these, which all mean the default.
    Only(&'static [&'static str]),
    /// Gives the value as `SHOW` spells it, if it can be honoured.
    Checked(fn(&str) -> Option<String>),
}

const ON: &[&str] = &["on", "true", "yes", "1"];
const READ_COMMITTED: &[&str] = &["read committed", "read uncommitted"];

/// The name, the default, the rule, and whether the client is told of each change.
const KNOWN: [(&str, &str, Rule, bool); 28] = [
    ("application_name", "", Rule::Free, true),
    ("bytea_output", "hex", Rule::Only(&["hex"]), false),
    ("client_encoding", "UTF8", Rule::Only(&["utf8", "utf-8", "unicode", "sql_ascii"]), true),
    ("client_min_messages", "notice", Rule::Free, false),
    ("DateStyle", "ISO, MDY", Rule::Only(&["iso", "mdy"]), true),
    ("default_transaction_isolation", "read committed", Rule::Only(READ_COMMITTED), false),
    ("default_transaction_read_only", "off", Rule::Checked(switch), true),
    ("extra_float_digits", "1", Rule::Only(&["1", "2", "3"]), false),
    ("idle_in_transaction_session_timeout", "0", Rule::Free, false),
    ("in_hot_standby", "off", Rule::ReadOnly, true),
    ("integer_datetimes", "on", Rule::ReadOnly, true),
    ("IntervalStyle", "postgres", Rule::Only(&["postgres"]), true),
    ("jit", "off", Rule::Free, false),
    ("lock_timeout", "0", Rule::Free, false),
    ("max_identifier_length", "63", Rule::ReadOnly, false),
    ("row_security", "on", Rule::Free, false),
    ("search_path", "public", Rule::Checked(search_path), false),
    ("server_encoding", "UTF8", Rule::ReadOnly, true),
    ("server_version", SERVER_VERSION, Rule::ReadOnly, true),
    ("server_version_num", "160000", Rule::ReadOnly, false),
    ("session_authorization", "panewise", Rule::ReadOnly, true),
    ("standard_conforming_strings", "on", Rule::Only(ON), true),
    ("statement_timeout", "0", Rule::Checked(|value| timeout(value).map(|_| value.into())), false),
    ("synchronous_commit", "on", Rule::Free, false),
    ("TimeZone", "UTC", Rule::Checked(|value| Some(zone(value)?.name().into())), true),
    ("transaction_isolation", "read committed", Rule::Only(READ_COMMITTED), false),
    ("transaction_read_only", "off", Rule::Checked(switch), false),
    ("work_mem", "4MB", Rule::Free, false),
];

/// The values that differ from their defaults.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    pub fn at_startup(parameters: &BTreeMap<String, String>) -> Result<Self, Failure> {
        let mut settings = Self::default();
        for (name, value) in parameters {
            match name.as_str() {
                "user" => drop(settings.0.insert("session_authorization", value.clone())),
                "database" => {}
                "options" => {
                    for option in value.split_whitespace().filter(|option| *option != "-c") {
                        let option = option.trim_start_matches("-c").trim_start_matches("--");
                        let (name, value) = option.split_once('=').unwrap_or((option, ""));
                        settings.set(&name.replace('-', "_"), value)?;
                    }
                }
                _ => settings.set(name, value)?,
            }
        }
        Ok(settings)
    }

    /// The setting's own spelling of its name, and its value.
    pub fn get(&self, name: &str) -> Result<(&'static str, &str), Failure> {
        let (name, default, ..) = known(name)?;
        Ok((name, self.0.get(name).map_or(default, String::as_str)))
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Failure> {
        let (name, default, rule, _) = known(name)?;
        let value = match rule {
            Rule::ReadOnly => {
                let cause = format!("parameter \"{name}\" cannot be changed");
                return Err(Failure::new(code::CANT_CHANGE_RUNTIME_PARAM, cause));
            }
            Rule::Free => value.to_owned(),
            Rule::Only(allowed) if items(value).all(|item| allowed.contains(&&*item)) => {
                (*default).into()
            }
            Rule::Only(_) => {
                let cause =
                    format!("{name} \"{value}\" is not supported; it is always \"{default}\"");
                return Err(Failure::new(code::FEATURE_NOT_SUPPORTED, cause));
            }
            Rule::Checked(check) => check(value).ok_or_else(|| {
                let cause = format!("invalid value for parameter \"{name}\": \"{value}\"");
                Failure::new(code::INVALID_PARAMETER_VALUE, cause)
            })?,
        };
        self.0.insert(name, value);
        Ok(())
    }

    pub fn copy(&mut self, name: &str, from: &Self) -> Result<(), Failure> {
        let (name, value) = from.get(name)?;
        self.0.insert(name, value.to_owned());
        Ok(())
    }

    /// Each name and value, and whether the client is told of its changes.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, &str, bool)> {
        KNOWN.iter().map(|(name, default, _, is_reported)| {
            (*name, self.0.get(name).map_or(*default, String::as_str), *is_reported)
        })
    }

    pub fn time_zone(&self) -> Tz {
        self.0.get("TimeZone").and_then(|name| name.parse().ok()).unwrap_or(Tz::UTC)
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        timeout(self.0.get("statement_timeout")?).filter(|limit| !limit.is_zero())
    }

    pub fn is_read_only(&self) -> bool {
        let set = ["transaction_read_only", "default_transaction_read_only"];
        set.iter().find_map(|name| self.0.get(name)).is_some_and(|value| value == "on")
    }
}

fn known(name: &str) -> Result<&'static (&'static str, &'static str, Rule, bool), Failure> {
    KNOWN.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Failure::new(
            code::UNDEFINED_OBJECT,
            format!("unrecognized configuration parameter \"{name}\""),
        )
    })
}

fn items(value: &str) -> impl Iterator<Item = String> {
    value.split(',').map(|item| item.trim().trim_matches(['"', '\'']).to_lowercase())
}

fn switch(value: &str) -> Option<String> {
    match value.to_lowercase().as_str() {
        on if ON.contains(&on) => Some("on".into()),
        "off" | "false" | "no" | "0" => Some("off".into()),
        _ => None,
    }
}

/// All tables are in `public`, so every path that has it finds the same ones.
fn search_path(value: &str) -> Option<String> {
    items(value).any(|schema| schema == "public").then(|| value.into())
}

/// A name, or whole hours east of Greenwich.
fn zone(value: &str) -> Option<Tz> {
    match value.parse::<i8>() {
        Ok(hours) => format!("Etc/GMT{:+}", -i16::from(hours)).parse().ok(),
        Err(_) => TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(value)),
    }
}

fn timeout(value: &str) -> Option<Duration> {
    let (count, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let seconds = match unit {
        "" | "ms" => 1e-3,
        "s" => 1.0,
        "min" => 60.0,
        "h" => 3_600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(count.trim().parse::<f64>().ok()? * seconds).ok()
}
