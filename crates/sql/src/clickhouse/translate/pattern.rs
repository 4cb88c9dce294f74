//! Patterns, respelled for the libraries that match and format here.

use panewise_model::from_re2;

use crate::syntax::text_literal;

/// The dot matches a line feed here.
pub fn regex(pattern: &str) -> String {
    text_literal(&format!("(?s){}", from_re2(pattern)))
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
