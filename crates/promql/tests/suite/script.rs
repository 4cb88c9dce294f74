//! Reads the `load` / `eval` / `clear` language of Prometheus's promqltest.

use panewise_model::{Duration, Labels, METRIC_NAME, Steps, Timestamp};
use panewise_summary::ABSENT;
use promql_parser::parser::{Expr, parse};
use promql_parser::util::unquote_string;

use crate::database::When;

pub type Points = Vec<(Timestamp, f64)>;
pub type Series = (Labels, Points);

pub enum Command {
    Clear,
    Load { series: Vec<Series>, left_out: Vec<LeftOut> },
    Eval(Eval),
}

/// A series with samples that cannot be stored, and what they need.
#[derive(Debug)]
pub struct LeftOut(pub Labels, pub &'static str);

pub struct Eval {
    pub line: usize,
    pub query: String,
    pub when: When,
    pub expected: Expected,
}

pub enum Expected {
    /// With a message that starts so.
    Failure(String),
    Text(String),
    Series {
        series: Vec<Series>,
        ordered: bool,
    },
    NativeHistograms,
}

pub const NATIVE_HISTOGRAMS: &str = "native histograms";

pub fn commands(script: &str) -> Vec<Command> {
    let lines = (1..).zip(script.lines().map(str::trim));
    let lines: Vec<_> =
        lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).collect();
    let starts_command = |line: &str| {
        let word = line.split_whitespace().next().unwrap();
        ["clear", "load", "load_with_nhcb", "eval", "eval_fail", "eval_ordered"].contains(&word)
    };
    let blocks = lines.chunk_by(|_, (_, next)| !starts_command(next));
    let command = |block: &[(usize, &str)]| {
        let ((line, mut head), body) = (block[0], block[1..].iter().map(|(_, text)| *text));
        match word(&mut head) {
            "clear" => Command::Clear,
            verb @ ("load" | "load_with_nhcb") => load(duration(head), body, verb != "load"),
            verb => Command::Eval(eval(line, verb, head, body)),
        }
    };
    blocks.map(command).collect()
}

fn word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, tail) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    *rest = tail.trim_start();
    word
}

fn duration(text: &str) -> Duration {
    text.parse().unwrap()
}

/// The duration after a keyword such as `at` or `step`.
fn clause(rest: &mut &str) -> Duration {
    word(rest);
    duration(word(rest))
}

fn steps(rest: &mut &str) -> Steps {
    Steps::between(Timestamp::EPOCH + clause(rest), Timestamp::EPOCH + clause(rest), clause(rest))
}

fn load<'a>(step: Duration, body: impl Iterator<Item = &'a str>, also_native: bool) -> Command {
    let (mut loaded, mut left_out) = (Vec::<Series>::new(), Vec::new());
    for line in body {
        match series(line, Timestamp::EPOCH, step) {
            Ok(series) => {
                // Within one command, a series that is given again replaces the first.
                loaded.retain(|(labels, _)| *labels != series.0);
                loaded.push(series);
            }
            Err(unstorable) => left_out.push(unstorable),
        }
    }
    for (labels, _) in loaded.iter().filter(|_| also_native) {
        if let Some(name) = labels.get(METRIC_NAME).strip_suffix("_bucket") {
            left_out
                .push(LeftOut(labels.with(METRIC_NAME, name).with("le", ""), NATIVE_HISTOGRAMS));
        }
    }
    Command::Load { series: loaded, left_out }
}

fn eval<'a>(line: usize, verb: &str, mut head: &str, body: impl Iterator<Item = &'a str>) -> Eval {
    let when = match word(&mut head) {
        "instant" => When::Instant(Timestamp::EPOCH + clause(&mut head)),
        _ => When::Range(steps(&mut head)),
    };
    let (mut times, mut ordered, mut rows) = (when.steps(), verb == "eval_ordered", Vec::new());
    let mut other = (verb == "eval_fail").then(|| Expected::Failure(String::new()));
    for text in body {
        let mut rest = text;
        if word(&mut rest) != "expect" {
            match series(text, times.first, times.step) {
                Ok(row) => rows.push(row),
                Err(_) => other = Some(Expected::NativeHistograms),
            }
            continue;
        }
        match word(&mut rest) {
            "fail" => {
                let message = rest.strip_prefix("msg:").unwrap_or("").trim();
                other = Some(Expected::Failure(message.to_owned()));
            }
            "string" => other = Some(Expected::Text(unquote_string(rest).unwrap())),
            "ordered" => ordered = true,
            "range" => times = steps(&mut rest.trim_start_matches("vector ")),
            annotation => assert!(["info", "warn", "no_info", "no_warn"].contains(&annotation)),
        }
    }
    rows.retain(|(_, points)| !points.is_empty());
    let expected = other.unwrap_or(Expected::Series { series: rows, ordered });
    Eval { line, query: head.to_owned(), when, expected }
}

/// A line such as `m{a="b"} 1 2+3x4 _ stale`, or a scalar's bare value.
pub fn series(line: &str, first: Timestamp, step: Duration) -> Result<Series, LeftOut> {
    let (labels, values) = split_labels(line);
    if values.contains("{{") {
        return Err(LeftOut(labels, NATIVE_HISTOGRAMS));
    } else if values.starts_with("@st") {
        return Err(LeftOut(labels, "experimental start timestamps"));
    }
    let values = values.split_whitespace().flat_map(expand);
    let points =
        (0..).zip(values).filter_map(|(index, value)| Some((first + step * index, value?)));
    Ok((labels, points.collect()))
}

fn split_labels(line: &str) -> (Labels, &str) {
    if line.parse::<f64>().is_ok() {
        return (Labels::default(), line);
    }
    let (name, rest) = line.split_at(line.find(['{', ' ', '\t', '@']).unwrap_or(line.len()));
    if !rest.starts_with('{') {
        return (Labels::from_pairs([(METRIC_NAME, name)]), rest);
    }
    // The first closing brace that ends a selector; the added matcher lets it be empty.
    let parsed = rest.match_indices('}').find_map(|(end, _)| {
        match parse(&format!("{{_='_',{}}}", &rest[1..end])) {
            Ok(Expr::VectorSelector(selector)) => Some((selector.matchers.matchers, end)),
            _ => None,
        }
    });
    let (matchers, end) = parsed.unwrap_or_else(|| panic!("no labels in {line}"));
    let pairs = matchers[1..].iter().map(|matcher| (matcher.name.as_str(), matcher.value.as_str()));
    (Labels::from_pairs([(METRIC_NAME, name)].into_iter().chain(pairs)), &rest[end + 1..])
}

fn expand(item: &str) -> Vec<Option<f64>> {
    let (term, repeats) = item.split_once('x').map_or((item, None), |(t, n)| (t, n.parse().ok()));
    let count = repeats.map_or(1, |repeats: usize| repeats + 1);
    match term {
        "_" => vec![None; repeats.unwrap_or(1)],
        "stale" => vec![Some(ABSENT)],
        _ if let Ok(value) = term.parse() => vec![Some(value); count],
        _ => {
            let split = |(at, _)| Some((term[..at].parse().ok()?, term[at..].parse().ok()?));
            let (start, increment): (f64, f64) =
                term.match_indices(['+', '-']).find_map(split).unwrap_or_else(|| panic!("{item}"));
            let values = std::iter::successors(Some(start), |value| Some(value + increment));
            values.take(count).map(Some).collect()
        }
    }
}
