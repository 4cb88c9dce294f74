//! Calls of the aggregates that merge, as each dialect writes them.

use super::tokens::{self, Flavor, Kind, Token, Tokens};

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    /// One whose result over some of its own results is that over all their rows.
    Idempotent(&'static str),
    CountDistinct,
    EstimateDistinct,
    EstimateQuantile(f64),
}

pub struct Call<'t> {
    pub function: Function,
    pub arguments: Vec<Tokens<'t>>,
    pub condition: Option<Tokens<'t>>,
    /// How many tokens it takes.
    pub length: usize,
}

impl<'t> Call<'t> {
    /// The one that the tokens start with.
    pub fn of(tokens: Tokens<'t>, flavor: Flavor) -> Option<Self> {
        let is_round = |token: &&Token<'_>| token.kind == Kind::Round;
        let (name, first) = (tokens.first()?.name(flavor)?, tokens.get(1).filter(is_round)?);
        let plain = name.strip_suffix("If").filter(|_| flavor == Flavor::ClickHouse);
        let (mut brackets, mut length) = (first, 2);
        let function = match (plain.unwrap_or(&name).to_ascii_lowercase().as_str(), flavor) {
            ("count", _) => Function::Count,
            ("sum", _) => Function::Sum,
            ("avg", _) => Function::Avg,
            ("min", _) => Function::Min,
            ("max", _) => Function::Max,
            ("bool_and" | "every", Flavor::Postgres) => Function::Idempotent("bool_and"),
            ("bool_or", Flavor::Postgres) => Function::Idempotent("bool_or"),
            (_, Flavor::Postgres) => return None,
            ("uniqexact", _) => Function::CountDistinct,
            ("uniq" | "uniqcombined" | "uniqcombined64" | "uniqhll12", _) => {
                Function::EstimateDistinct
            }
            ("quantile" | "median", _) => {
                match (tokens.get(2).filter(is_round), &first.inner[..]) {
                    (None, _) => Function::EstimateQuantile(0.5),
                    (Some(second), [share]) => {
                        (brackets, length) = (second, 3);
                        Function::EstimateQuantile(share.text().parse().ok()?)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        let mut arguments = tokens::list(&brackets.inner);
        let mut condition = plain.and_then(|_| arguments.pop());
        match &tokens[length..] {
            [word, test, ..] if word.is("filter") && condition.is_none() => {
                (condition, length) = (Some(test.inner.get(1..)?), length + 2);
            }
            [next, ..] if next.kind == Kind::Round => return None,
            _ => {}
        }
        Some(Self { function, arguments, condition, length })
    }
}
