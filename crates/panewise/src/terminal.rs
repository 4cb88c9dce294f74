//! Users' text on its way to a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use miette::{IntoDiagnostic, WrapErr};

/// Whether a terminal would act on the character rather than show it.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With control characters spelled out, as JSON spells them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
            _ if is_control(character) => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}

pub fn print(text: &str) -> miette::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // A pager or `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.into_diagnostic().wrap_err("cannot write to standard output"),
    }
}

/// A line on standard output that is not worth failing for, as `println!` would on a full disk.
pub fn announce(line: impl Display) {
    drop(writeln!(std::io::stdout(), "{line}"));
}

/// The same on standard error.
pub fn remark(line: impl Display) {
    drop(writeln!(std::io::stderr(), "{line}"));
}
