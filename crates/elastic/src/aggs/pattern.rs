//! Lucene's regular expressions, as `include` and `exclude` take them.

use std::str::Chars;

use panewise_model::SharedRegex;

/// Matches whole terms. `None` if the pattern is malformed, or has one of Lucene's own operators.
pub fn compile(pattern: &str) -> Option<SharedRegex> {
    let (mut regex, mut rest, mut open) = (String::new(), pattern.chars(), 0_usize);
    while let Some(next) = rest.next() {
        match next {
            '\\' => regex += &escaped(rest.next()?)?,
            '[' => regex += &class(&mut rest)?,
            '~' | '&' | '<' | '@' | '#' | '"' | '^' | '$' => return None,
            // Lucene has no flags, and reads a lazy repetition as an optional one.
            '(' | '+' | '}' if rest.as_str().starts_with('?') => return None,
            _ => {
                open = (open + usize::from(next == '(')).checked_sub(usize::from(next == ')'))?;
                regex.push(next);
            }
        }
    }
    SharedRegex::new(&format!("(?s)^(?:{regex})$")).ok()
}

/// Takes what follows a `[`, up to its `]`. Lucene's classes neither nest nor combine.
fn class(rest: &mut Chars<'_>) -> Option<String> {
    let mut members = String::new();
    loop {
        match rest.next()? {
            ']' if !matches!(members.as_str(), "" | "^") => return Some(format!("[{members}]")),
            '\\' => members += &escaped(rest.next()?)?,
            '-' if rest.as_str().starts_with('-') => return None,
            plain @ ('[' | ']' | '&' | '~') => members.extend(['\\', plain]),
            other => members.push(other),
        }
    }
}

/// What a backslash makes of the character after it. Lucene's named classes hold only ASCII.
fn escaped(next: char) -> Option<String> {
    let members = match next.to_ascii_lowercase() {
        'd' => "0-9",
        's' => r" \t\n\r",
        'w' => "0-9A-Za-z_",
        'a'..='z' => return None,
        _ => return Some(regex::escape(&next.to_string())),
    };
    Some(format!("[{}{members}]", if next.is_ascii_uppercase() { "^" } else { "" }))
}
