//! Writes an expression in one spelling that Prometheus and its relatives all read.

use panewise_model::{Duration, Key, Source, Test};
use promql_parser::parser::{
    AggregateExpr, AtModifier, BinaryExpr, Expr, LabelModifier, Offset, SubqueryExpr,
    VectorMatchCardinality, VectorSelector,
};

use super::Lowering;
use super::selector::{positive, reach};
use crate::syntax::{self, children};

/// Writes a selector's name and matchers.
type PrintSelector<'f, 'a> =
    &'f mut dyn FnMut(&mut Lowering<'a>, &VectorSelector) -> Option<String>;

impl<'a> Lowering<'a> {
    /// `None` if it has an `@`, which ties it to a request.
    pub(super) fn print(&mut self, expr: &Expr, selector: PrintSelector<'_, 'a>) -> Option<String> {
        let operands = children(expr).into_iter().map(|child| {
            let text = self.print(child, selector)?;
            let has_own_brackets =
                matches!(expr, Expr::Call(_) | Expr::Aggregate(_) | Expr::Paren(_));
            let binds_loosely = matches!(super::unwrapped(child), Expr::Binary(_) | Expr::Unary(_))
                || text.starts_with('-');
            Some(if binds_loosely && !has_own_brackets { format!("({text})") } else { text })
        });
        let operands = operands.collect::<Option<Vec<_>>>()?;
        Some(match expr {
            Expr::NumberLiteral(number) => print_number(number.val),
            Expr::StringLiteral(literal) => quoted(self.strings.text(&literal.val)),
            Expr::Paren(_) => operands.concat(),
            Expr::Unary(_) => format!("-{}", operands.concat()),
            Expr::Call(call) => format!("{}({})", call.func.name, operands.join(", ")),
            Expr::Aggregate(AggregateExpr { op, modifier, .. }) => {
                let keys = modifier.as_ref().map(|keys| self.print_keys(keys, ["by", "without"]));
                let keys = keys.map(|keys| format!(" {keys} ")).unwrap_or_default();
                format!("{op}{keys}({})", operands.join(", "))
            }
            Expr::Binary(binary) => operands.join(&format!(" {} ", self.print_operator(binary))),
            Expr::VectorSelector(vs) => selector(self, vs)? + &print_offset(&vs.offset, &vs.at)?,
            Expr::MatrixSelector(range) => {
                let (name, length) = (selector(self, &range.vs)?, positive(range.range).ok()?);
                format!("{name}[{length}]{}", print_offset(&range.vs.offset, &range.vs.at)?)
            }
            Expr::Subquery(SubqueryExpr { offset, at, range, step, .. }) => {
                let step = step.map(positive).transpose().ok()?.map(|step| step.to_string());
                let (length, offset) = (positive(*range).ok()?, print_offset(offset, at)?);
                format!("({})[{length}:{}]{offset}", operands.concat(), step.unwrap_or_default())
            }
            Expr::Extension(_) => return None,
        })
    }

    fn print_operator(&self, binary: &BinaryExpr) -> String {
        let mut words = vec![syntax::trim::spelling(binary.op)];
        words.extend(binary.return_bool().then(|| "bool".to_owned()));
        if let Some(modifier) = &binary.modifier {
            words.extend(
                modifier.matching.iter().map(|keys| self.print_keys(keys, ["on", "ignoring"])),
            );
            words.extend(match &modifier.card {
                VectorMatchCardinality::ManyToOne(taken) => {
                    Some(self.print_names("group_left", &taken.labels))
                }
                VectorMatchCardinality::OneToMany(taken) => {
                    Some(self.print_names("group_right", &taken.labels))
                }
                VectorMatchCardinality::OneToOne | VectorMatchCardinality::ManyToMany => None,
            });
        }
        words.join(" ")
    }

    fn print_keys(&self, keys: &LabelModifier, [including, excluding]: [&str; 2]) -> String {
        self.print_names(
            if keys.is_include() { including } else { excluding },
            &keys.labels().labels,
        )
    }

    fn print_names(&self, word: &str, parsed: &[String]) -> String {
        print_labels(word, parsed.iter().map(|name| self.strings.text(name)))
    }
}

/// A word, then a sorted list of label names.
pub fn print_labels<'n>(word: &str, names: impl Iterator<Item = &'n str>) -> String {
    let mut names: Vec<_> = names.map(print_label).collect();
    names.sort();
    format!("{word} ({})", names.join(", "))
}

/// `None` unless the source is one metric.
pub fn print_selector<'t>(
    source: &Source,
    tests: impl Iterator<Item = (&'t Key, &'t Test)>,
) -> Option<String> {
    let Source::Metric(name) = source else { return None };
    let matcher = |(label, test): (&Key, &Test)| {
        let (operator, value) = match test {
            Test::Equals(value) => ("=", value.as_str()),
            Test::Differs(value) => ("!=", value.as_str()),
            Test::Matches(pattern) => ("=~", pattern.text()),
            Test::Mismatches(pattern) => ("!~", pattern.text()),
        };
        format!("{}{operator}{}", print_label(label.as_str()), quoted(value))
    };
    let mut matchers: Vec<_> = tests.map(matcher).collect();
    matchers.sort();
    let reads_as_name = matches!(
        syntax::parse(name),
        Ok((Expr::VectorSelector(bare), _)) if bare.name.as_ref() == Some(name)
    );
    Some(match (reads_as_name, matchers.is_empty()) {
        (true, true) => name.clone(),
        (true, false) => format!("{name}{{{}}}", matchers.join(", ")),
        (false, _) => {
            matchers.insert(0, format!("__name__={}", quoted(name)));
            format!("{{{}}}", matchers.join(", "))
        }
    })
}

pub fn print_number(number: f64) -> String {
    format!("{number:?}").trim_end_matches(".0").replace("inf", "Inf")
}

fn print_label(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit());
    if is_plain { name.to_owned() } else { quoted(name) }
}

/// Every escape of JSON is one of PromQL's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn print_offset(offset: &Option<Offset>, at: &Option<AtModifier>) -> Option<String> {
    let any_length = std::time::Duration::from_secs(1);
    match reach(any_length, offset.as_ref(), None).ok()?.offset {
        _ if at.is_some() => None,
        Duration::ZERO => Some(String::new()),
        offset => Some(format!(" offset {offset}")),
    }
}
