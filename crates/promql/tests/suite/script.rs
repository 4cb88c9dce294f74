//! Reads the `load` / `eval` / `clear` language of Prometheus's promqltest.

use std::collections::BTreeMap;

use panewise_model::{Duration, Labels, METRIC_NAME, Pattern, Steps, Timestamp};
use panewise_summary::ABSENT;
use promql_parser::parser::{Expr, parse};
use promql_parser::util::unquote_string;

use crate::database::When;
use crate::value::Value;

pub type Points = Vec<(Timestamp, Value)>;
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
    /// `None` takes any; otherwise each must be there, and no others.
    pub warnings: Option<Vec<Message>>,
    pub infos: Option<Vec<Message>>,
}

pub enum Expected {
    Failure(Message),
    Text(String),
    Series { series: Vec<Series>, ordered: bool },
}

pub enum Message {
    Exact(String),
    Containing(Pattern),
}

impl Message {
    /// What follows `expect warn` and the like.
    fn parse(text: &str) -> Self {
        if let Some(message) = text.strip_prefix("msg:") {
            return Self::Exact(message.trim().to_owned());
        }
        let regex = text.trim_start_matches("regex:").trim();
        Self::Containing(Pattern::new(&format!(".*(?:{regex}).*")).unwrap())
    }

    pub fn admits(&self, found: &str) -> bool {
        match self {
            Self::Exact(message) => found == message,
            Self::Containing(pattern) => pattern.matches(found),
        }
    }
}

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
    if also_native {
        loaded.extend(with_custom_buckets(&loaded));
    }
    Command::Load { series: loaded, left_out }
}

/// The classic histograms among the series, as native ones.
fn with_custom_buckets(series: &[Series]) -> Vec<Series> {
    type Classic = (Vec<(f64, f64)>, Option<f64>, f64);
    let mut classics = BTreeMap::<Labels, BTreeMap<Timestamp, Classic>>::new();
    for (labels, points) in series {
        let Some((name, ending)) = labels.get(METRIC_NAME).rsplit_once('_') else { continue };
        let steps = classics.entry(labels.with(METRIC_NAME, name).with("le", "")).or_default();
        for (time, value) in points {
            let (Value::Float(value), (buckets, count, sum)) =
                (value, steps.entry(*time).or_default())
            else {
                continue;
            };
            match (ending, labels.get("le").parse()) {
                ("bucket", Ok(bound)) => buckets.push((bound, *value)),
                ("count", _) => *count = Some(*value),
                ("sum", _) => *sum = *value,
                _ => {}
            }
        }
    }
    let point =
        |(time, (buckets, count, sum))| Some((time, Value::from_classic(buckets, count, sum)?));
    let native = |(labels, steps): (_, BTreeMap<_, _>)| {
        (labels, steps.into_iter().filter_map(point).collect())
    };
    classics.into_iter().map(native).collect()
}

fn eval<'a>(line: usize, verb: &str, mut head: &str, body: impl Iterator<Item = &'a str>) -> Eval {
    let when = match word(&mut head) {
        "instant" => When::Instant(Timestamp::EPOCH + clause(&mut head)),
        _ => When::Range(steps(&mut head)),
    };
    let (mut times, mut ordered, mut rows) = (when.steps(), verb == "eval_ordered", Vec::new());
    let mut other = (verb == "eval_fail").then(|| Expected::Failure(Message::parse("")));
    let (mut warnings, mut infos) = (None, None);
    for text in body {
        let mut rest = text;
        if word(&mut rest) != "expect" {
            rows.push(series(text, times.first, times.step).unwrap());
            continue;
        }
        match word(&mut rest) {
            "fail" => other = Some(Expected::Failure(Message::parse(rest))),
            "string" => other = Some(Expected::Text(unquote_string(rest).unwrap())),
            "ordered" => ordered = true,
            "range" => times = steps(&mut rest.trim_start_matches("vector ")),
            "warn" => warnings.get_or_insert_with(Vec::new).push(Message::parse(rest)),
            "info" => infos.get_or_insert_with(Vec::new).push(Message::parse(rest)),
            "no_warn" => warnings = Some(Vec::new()),
            "no_info" => infos = Some(Vec::new()),
            unknown => panic!("cannot expect {unknown}"),
        }
    }
    rows.retain(|(_, points)| !points.is_empty());
    let expected = other.unwrap_or(Expected::Series { series: rows, ordered });
    Eval { line, query: head.to_owned(), when, expected, warnings, infos }
}

/// A line such as `m{a="b"} 1 2+3x4 _ stale`, or a scalar's bare value.
pub fn series(line: &str, first: Timestamp, step: Duration) -> Result<Series, LeftOut> {
    let (labels, values) = split_labels(line);
    if values.starts_with("@st") {
        return Err(LeftOut(labels, "experimental: start timestamps"));
    }
    let mut depth = 0;
    let items = values.split(|next: char| {
        depth += i32::from(next == '{') - i32::from(next == '}');
        depth == 0 && next.is_whitespace()
    });
    let values = items.filter(|item| !item.is_empty()).flat_map(expand);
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

fn expand(item: &str) -> Vec<Option<Value>> {
    let repeated =
        item.rsplit_once('x').and_then(|(term, times)| Some((term, times.parse().ok()?)));
    let (term, repeats) = repeated.map_or((item, None), |(term, times)| (term, Some(times)));
    let count = repeats.map_or(1, |repeats: usize| repeats + 1);
    let value = |text: &str| match text.strip_prefix("{{").and_then(|text| text.strip_suffix("}}"))
    {
        Some(fields) => (!fields.contains('}')).then(|| Value::histogram(fields)),
        None => text.parse().ok().map(Value::Float),
    };
    match term {
        "_" => vec![None; repeats.unwrap_or(1)],
        "stale" => vec![Some(Value::Float(ABSENT))],
        _ if let Some(value) = value(term) => vec![Some(value); count],
        _ => {
            let split = |(at, sign): (usize, &str)| {
                let sign = if sign == "+" { 1.0 } else { -1.0 };
                Some((value(&term[..at])?, sign, value(&term[at + 1..])?))
            };
            let (mut next, sign, increment) =
                term.match_indices(['+', '-']).find_map(split).unwrap_or_else(|| panic!("{item}"));
            let mut values = vec![Some(next.clone())];
            for _ in 1..count {
                next = next.plus(sign, &increment);
                values.push(Some(next.clone()));
            }
            values
        }
    }
}
