//! Translates the patterns of PostgreSQL's `to_char` into those of `strftime`.

use datafusion::common::{Result, not_impl_err};

/// Longer patterns come before their prefixes.
const PATTERNS: [(&str, &str); 27] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("FMMonth", "%B"),
    ("FMDay", "%A"),
    ("FMMM", "%-m"),
    ("FMDD", "%-d"),
    ("Mon", "%b"),
    ("Dy", "%a"),
    ("MM", "%m"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("IW", "%V"),
    ("ID", "%u"),
    ("Q", "%q"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("am", "%P"),
    ("pm", "%P"),
    ("%", "%%"),
];

/// Patterns that `strftime` lacks, and that would be misread as the shorter ones they start with.
const LACKING: [&str; 5] = ["Month", "SSSS", "ssss", "IDDD", "iddd"];

pub fn translate(format: &str) -> Result<String> {
    if format.contains('"') && format.contains('\\') {
        return not_impl_err!("to_char does not support backslashes together with double quotes");
    }
    let mut translated = String::new();
    // Every second part stands between double quotes.
    for (position, mut rest) in format.split('"').enumerate() {
        if position % 2 == 1 {
            translated.push_str(&rest.replace('%', "%%"));
            continue;
        }
        while let Some(next) = rest.chars().next() {
            let starts = |pattern: &str| {
                let lower = || rest.starts_with(&pattern.to_lowercase());
                rest.starts_with(pattern) || !pattern.contains(['o', 'y', 'A', 'P']) && lower()
            };
            let is_lacking = LACKING.iter().any(|pattern| rest.starts_with(pattern));
            match PATTERNS.iter().find(|(pattern, _)| !is_lacking && starts(pattern)) {
                Some((pattern, directive)) => {
                    translated.push_str(directive);
                    rest = &rest[pattern.len()..];
                }
                None if next.is_ascii_alphabetic() => {
                    return not_impl_err!("to_char does not support the pattern at '{rest}'");
                }
                None => {
                    translated.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
    }
    Ok(translated)
}
