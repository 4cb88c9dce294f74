//! Patterns, respelled for the libraries that match and format here.

use crate::syntax::text_literal;

/// In RE2 the dot matches a line feed here, and the Perl classes hold only ASCII.
pub fn regex(pattern: &str) -> String {
    let (mut ours, mut characters) = ("(?s)".to_owned(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('d') => ours.push_str("[0-9]"),
            Some('D') => ours.push_str("[^0-9]"),
            Some('w') => ours.push_str("[[:word:]]"),
            Some('W') => ours.push_str("[[:^word:]]"),
            Some('s') => ours.push_str(r"[\t\n\f\r ]"),
            Some('S') => ours.push_str(r"[^\t\n\f\r ]"),
            Some('b') => ours.push_str(r"(?-u:\b)"),
            escaped => ours.extend([character].into_iter().chain(escaped)),
        }
    }
    text_literal(&ours)
}

/// A backslash stands for itself, unless a wildcard or another backslash follows.
pub fn like_pattern(pattern: &str) -> String {
    let (mut ours, mut characters) = (String::new(), pattern.chars().peekable());
    while let Some(character) = characters.next() {
        ours.push(character);
        if character == '\\' {
            ours.push(characters.next_if(|next| matches!(next, '%' | '_' | '\\')).unwrap_or('\\'));
        }
    }
    ours
}

/// `None` if the pattern of `formatDateTime` has a specifier that `strftime` lacks.
pub fn strftime(pattern: &str) -> Option<String> {
    let (mut ours, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        ours.push(character);
        if character == '%' {
            ours.push(match characters.next()? {
                'i' => 'M',
                's' => 'S',
                'M' => 'B',
                'W' => 'A',
                'h' => 'I',
                same if "abCdDFGHIjmpRSTuVwyYz%".contains(same) => same,
                _ => return None,
            });
        }
    }
    Some(text_literal(&ours))
}
