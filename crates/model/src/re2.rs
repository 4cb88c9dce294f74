//! From RE2's syntax to that of the `regex` crate.

/// Rewrites the places where RE2 and the `regex` crate read the same text differently.
pub fn from_re2(pattern: &str) -> String {
    translate(pattern, "(")
}

/// For a test of values, to which groups that capture only add cost.
pub fn from_re2_without_captures(pattern: &str) -> String {
    translate(pattern, "(?:")
}

fn translate(pattern: &str, plain_group: &str) -> String {
    let mut out = String::with_capacity(pattern.len());
    let mut rest = pattern;
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => translate_escape(&mut rest, &mut out),
            '[' => translate_class(&mut rest, &mut out),
            '(' if !rest.starts_with('?') => out.push_str(plain_group),
            '{' if !starts_repetition(rest) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// Takes what follows a backslash.
fn translate_escape(rest: &mut &str, out: &mut String) {
    match take_char(rest) {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some(boundary @ ('b' | 'B')) => out.push_str(&format!(r"(?-u:\{boundary})")),
        Some('Q') => {
            let (literal, tail) = rest.split_once(r"\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(literal));
            *rest = tail;
        }
        Some(literal @ ('<' | '>')) => out.push(literal),
        escaped => {
            out.extend(['\\'].into_iter().chain(escaped));
            let leading = |most, is_part: fn(&u8) -> bool| {
                rest.bytes().take(most).take_while(is_part).count()
            };
            let length = match escaped {
                Some('p' | 'P' | 'x') if rest.starts_with('{') => through(rest, "}"),
                Some('p' | 'P') => leading(1, u8::is_ascii_alphabetic),
                Some('x') => leading(2, u8::is_ascii_hexdigit),
                Some('0'..='7') => leading(2, |byte| matches!(byte, b'0'..=b'7')),
                _ => 0,
            };
            copy(length, rest, out);
        }
    }
}

/// Takes what follows a `[`. RE2 has no nested classes and no set operators.
fn translate_class(rest: &mut &str, out: &mut String) {
    let character = |rest: &mut &str, out: &mut String| match take_char(rest) {
        Some('\\') => translate_escape(rest, out),
        Some(c) => out.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
        None => {}
    };
    out.push('[');
    copy(usize::from(rest.starts_with('^')), rest, out);
    // A `]` that comes first is a member.
    while !rest.is_empty() {
        match rest.as_bytes() {
            [b'[', b':', ..] if rest.contains(":]") => copy(through(rest, ":]"), rest, out),
            [b'\\', set, ..] if b"dDwWsSpP".contains(set) => character(rest, out),
            _ => {
                character(rest, out);
                if rest.starts_with('-') && !rest.starts_with("-]") {
                    copy(1, rest, out);
                    character(rest, out);
                }
            }
        }
        if rest.starts_with(']') {
            return copy(1, rest, out);
        }
    }
}

/// The length up to the end of `close`, or 0 without one.
fn through(rest: &str, close: &str) -> usize {
    rest.find(close).map_or(0, |at| at + close.len())
}

fn copy(length: usize, rest: &mut &str, out: &mut String) {
    out.push_str(&rest[..length]);
    *rest = &rest[length..];
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let first = chars.next();
    *rest = chars.as_str();
    first
}

/// Whether the text after a `{` reads `n}`, `n,}` or `n,m}`. Any other brace is a literal.
fn starts_repetition(rest: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    rest.split_once('}').is_some_and(|(inside, _)| {
        let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
        !least.is_empty() && digits(least) && digits(most)
    })
}
