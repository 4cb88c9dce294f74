//! Where each part of a query is written, which the parser's tree does not say.

use std::fmt;

use foldhash::HashMap;
use promql_parser::parser::Expr;

use super::children;
use super::token::{Kind, first_token};

/// The start of an expression, as an annotation names it.
#[derive(Clone, Copy, Default)]
pub struct Site {
    /// Both from zero.
    line: u32,
    column: u32,
    /// Whether only the count and sum of its histograms are used. Prometheus then alone knows of
    /// resets, and so warns of sums across them.
    pub reads_only_totals: bool,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line + 1, self.column + 1)
    }
}

/// Blank, so that two layouts of one query compare as equal.
impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Site")
    }
}

/// The sites of one tree's expressions and selectors, by their addresses.
#[derive(Default)]
pub struct Sites(HashMap<usize, Site>);

impl Sites {
    pub fn find(text: &str, root: &Expr) -> Self {
        let (mut sites, mut starts) = (Self::default(), operand_starts(text).into_iter());
        let first = starts.next().unwrap_or_default();
        sites.visit(root, first, &mut starts);
        sites
    }

    pub fn of<T>(&self, part: &T) -> Site {
        self.0.get(&std::ptr::from_ref(part).addr()).copied().unwrap_or_default()
    }

    fn insert<T>(&mut self, part: &T, site: Site) {
        self.0.insert(std::ptr::from_ref(part).addr(), site);
    }

    fn visit(&mut self, expr: &Expr, site: Site, starts: &mut impl Iterator<Item = Site>) {
        self.insert(expr, site);
        let mut reads_only_totals = site.reads_only_totals;
        match expr {
            Expr::VectorSelector(selector) => self.insert(selector, site),
            Expr::MatrixSelector(range) => self.insert(&range.vs, site),
            Expr::Binary(binary) => self.insert(binary, site),
            Expr::Subquery(_) => reads_only_totals = false,
            Expr::Call(call) => {
                self.insert(call, site);
                if let Some(name) = call.func.name.strip_prefix("histogram_") {
                    reads_only_totals = matches!(name, "count" | "sum" | "avg");
                }
            }
            _ => {}
        }
        let leads = matches!(expr, Expr::Binary(_) | Expr::Subquery(_) | Expr::Unary(_));
        for (position, child) in children(expr).into_iter().enumerate() {
            let start = if leads && position == 0 { site } else { starts.next().unwrap_or(site) };
            self.visit(child, Site { reads_only_totals, ..start }, starts);
        }
    }
}

/// The first token, and the one that starts the operand after each `(`, `,` or binary operator.
fn operand_starts(text: &str) -> Vec<Site> {
    let (mut tokens, mut starts) = (tokens(text).peekable(), Vec::new());
    let (mut operand_is_due, mut after_sign) = (true, false);
    while let Some((kind, token, site)) = tokens.next() {
        let is = |words: &[&str]| words.iter().any(|word| token.eq_ignore_ascii_case(word));
        let lists_labels = is(&["by", "without", "on", "ignoring", "group_left", "group_right"]);
        if lists_labels && tokens.next_if(|(_, next, _)| *next == "(").is_some() {
            tokens.find(|(_, token, _)| *token == ")");
            continue;
        }
        if operand_is_due && is(&["bool", "group_left", "group_right"]) {
            continue;
        }
        if operand_is_due && token != ")" && !after_sign {
            starts.push(site);
        }
        after_sign = operand_is_due && is(&["+", "-"]);
        operand_is_due = match token {
            "{" | "[" => {
                tokens.find(|(_, token, _)| matches!(*token, "}" | "]"));
                false
            }
            _ if !operand_is_due && is(&["offset", "@"]) => {
                while tokens.next_if(|(_, next, _)| matches!(*next, "+" | "-")).is_some() {}
                tokens.next_if(|(kind, ..)| *kind == Kind::Word);
                let mut depth = 0;
                while let Some((_, token, _)) =
                    tokens.next_if(|(_, next, _)| depth > 0 || *next == "(")
                {
                    depth += i32::from(token == "(") - i32::from(token == ")");
                }
                false
            }
            _ if kind == Kind::Word => !operand_is_due && is(&["and", "or", "unless", "atan2"]),
            _ => kind == Kind::Symbol && token != ")",
        };
    }
    starts
}

fn tokens(mut rest: &str) -> impl Iterator<Item = (Kind, &str, Site)> {
    let mut next = Site::default();
    let all = std::iter::from_fn(move || {
        let ((kind, token), site) = (first_token(rest, false).ok()??, next);
        rest = &rest[token.len()..];
        for byte in token.bytes() {
            next.line += u32::from(byte == b'\n');
            next.column = if byte == b'\n' { 0 } else { next.column + 1 };
        }
        Some((kind, token, site))
    });
    all.filter(|(kind, ..)| *kind != Kind::Blank)
}
