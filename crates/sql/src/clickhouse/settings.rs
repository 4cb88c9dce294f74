//! Settings: each is honoured, cannot change an answer, or is refused.

use std::time::Duration;

use chrono_tz::Tz;

use super::types::zone_named;
use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Honoured,
    /// It tunes how ClickHouse works, not what it answers, so any value will do.
    Harmless,
    /// Only the default is implemented.
    Fixed,
}

/// Each setting with its default; `system.settings` shows this list.
pub const KNOWN: [(&str, &str, Effect); 40] = [
    ("enable_http_compression", "0", Effect::Honoured),
    ("input_format_null_as_default", "1", Effect::Honoured),
    ("input_format_skip_unknown_fields", "1", Effect::Honoured),
    ("insert_deduplicate", "1", Effect::Honoured),
    ("insert_deduplication_token", "", Effect::Honoured),
    ("join_use_nulls", "0", Effect::Honoured),
    ("limit", "0", Effect::Honoured),
    ("max_execution_time", "0", Effect::Honoured),
    ("max_result_rows", "0", Effect::Honoured),
    ("output_format_json_quote_64bit_integers", "0", Effect::Honoured),
    ("readonly", "0", Effect::Honoured),
    ("session_timezone", "", Effect::Honoured),
    ("async_insert", "0", Effect::Harmless),
    ("cancel_http_readonly_queries_on_client_close", "0", Effect::Harmless),
    ("date_time_input_format", "best_effort", Effect::Harmless),
    ("http_headers_progress_interval_ms", "100", Effect::Harmless),
    ("http_zlib_compression_level", "1", Effect::Harmless),
    ("log_comment", "", Effect::Harmless),
    ("log_queries", "0", Effect::Harmless),
    ("max_block_size", "65536", Effect::Harmless),
    ("max_insert_block_size", "1048576", Effect::Harmless),
    ("max_insert_threads", "0", Effect::Harmless),
    ("max_threads", "0", Effect::Harmless),
    ("priority", "0", Effect::Harmless),
    ("send_progress_in_http_headers", "0", Effect::Harmless),
    ("use_query_cache", "0", Effect::Harmless),
    ("use_query_condition_cache", "0", Effect::Harmless),
    ("use_uncompressed_cache", "0", Effect::Harmless),
    ("wait_for_async_insert", "1", Effect::Harmless),
    ("aggregate_functions_null_for_empty", "0", Effect::Fixed),
    ("date_time_output_format", "simple", Effect::Fixed),
    ("enable_analyzer", "1", Effect::Fixed),
    ("extremes", "0", Effect::Fixed),
    ("final", "0", Effect::Fixed),
    ("format_csv_delimiter", ",", Effect::Fixed),
    ("output_format_arrow_string_as_string", "1", Effect::Fixed),
    ("output_format_json_quote_denormals", "0", Effect::Fixed),
    ("prefer_column_name_to_alias", "0", Effect::Fixed),
    ("result_overflow_mode", "throw", Effect::Fixed),
    ("transform_null_in", "0", Effect::Fixed),
];

#[derive(Clone)]
pub struct Settings {
    pub zone: Tz,
    pub read_only: bool,
    pub join_uses_nulls: bool,
    pub limit: Option<usize>,
    pub max_result_rows: Option<usize>,
    pub time_limit: Option<Duration>,
    pub deduplicates: bool,
    pub deduplication_token: Option<String>,
    pub skips_unknown_fields: bool,
    pub null_as_default: bool,
    pub quotes_64_bit_integers: bool,
    pub compresses: bool,
}

impl Settings {
    pub fn new(zone: Tz) -> Self {
        Self {
            zone,
            read_only: false,
            join_uses_nulls: false,
            limit: None,
            max_result_rows: None,
            time_limit: None,
            deduplicates: true,
            deduplication_token: None,
            skips_unknown_fields: true,
            null_as_default: true,
            quotes_64_bit_integers: false,
            compresses: false,
        }
    }

    pub fn set_all(&mut self, settings: &[(String, String)]) -> Result<(), Error> {
        settings.iter().try_for_each(|(name, value)| self.set(name, value))
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let invalid = || Error::Invalid(format!("{value} is not a value of the setting {name}"));
        let number = || match value {
            "true" => Ok(1),
            "false" => Ok(0),
            _ => value.parse::<usize>().map_err(|_| invalid()),
        };
        let flag = || number().map(|number| number > 0);
        let unless_zero = || number().map(|number| (number > 0).then_some(number));
        match name {
            "enable_http_compression" => self.compresses = flag()?,
            "input_format_null_as_default" => self.null_as_default = flag()?,
            "input_format_skip_unknown_fields" => self.skips_unknown_fields = flag()?,
            "insert_deduplicate" => self.deduplicates = flag()?,
            "insert_deduplication_token" => {
                self.deduplication_token = (!value.is_empty()).then(|| value.to_owned());
            }
            "join_use_nulls" => self.join_uses_nulls = flag()?,
            "limit" => self.limit = unless_zero()?,
            "max_execution_time" => {
                let limit = value.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
                self.time_limit = Some(limit.ok_or_else(invalid)?).filter(|limit| !limit.is_zero());
            }
            "max_result_rows" => self.max_result_rows = unless_zero()?,
            "output_format_json_quote_64bit_integers" => self.quotes_64_bit_integers = flag()?,
            // Once on, it stays on.
            "readonly" => self.read_only |= flag()?,
            "session_timezone" if value.is_empty() => {}
            "session_timezone" => self.zone = zone_named(value)?,
            _ => match KNOWN.iter().find(|(known, ..)| *known == name) {
                Some((_, _, Effect::Harmless)) => {}
                Some((_, default, _))
                    if *default == value || number().is_ok_and(|n| *default == n.to_string()) => {}
                _ => return Err(Error::unsupported(format!("the setting {name} = {value}"))),
            },
        }
        Ok(())
    }
}
