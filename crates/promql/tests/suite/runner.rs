//! Runs scripts, each evaluation twice: over raw data, and with step views for its leaves.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use panewise_engine::Route;
use panewise_model::Labels;
use panewise_promql::{Error, Invalid, Query};
use promql_parser::parser::{Expr, MatrixSelector, parse};
use promql_parser::util::{ExprVisitor, walk_expr};

use crate::database::{Database, Outcome, When, step_views};
use crate::script::{Command, Eval, Expected, LeftOut, Message, Series, commands};

/// Given a file's name and a query, why its expectation does not apply.
pub type Excuse = fn(&str, &str) -> Option<&'static str>;

#[derive(Default)]
pub struct Report {
    pub passed: usize,
    /// Of those that passed, how many views answered.
    pub from_views: usize,
    /// Places, by reason.
    pub skipped: BTreeMap<String, Vec<String>>,
    pub wrong: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (reason, places) in &self.skipped {
            writeln!(f, "skipped {} ({reason}): {}", places.len(), places.join(" "))?;
        }
        self.wrong.iter().try_for_each(|wrong| writeln!(f, "WRONG {wrong}"))?;
        let (skipped, wrong) = (self.skipped.values().flatten().count(), self.wrong.len());
        let Self { passed, from_views, .. } = self;
        write!(f, "{passed} passed ({from_views} from views), {skipped} skipped, {wrong} wrong")
    }
}

pub fn run_folder(folder: &Path, excuse: Excuse) -> Report {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut report = Report::default();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|end| end == "test")) {
        let file = path.file_name().unwrap().to_string_lossy();
        run_script(&file, &std::fs::read_to_string(path).unwrap(), excuse, &mut report);
    }
    report
}

fn run_script(file: &str, script: &str, excuse: Excuse, report: &mut Report) {
    let commands = commands(script);
    for section in commands.split(|command| matches!(command, Command::Clear)) {
        let (raw, viewed) = (Database::new(), Database::new());
        let mut missing = Vec::new();
        for command in section {
            match command {
                Command::Clear => {}
                Command::Load { series, left_out } => {
                    raw.write(series);
                    viewed.write(series);
                    missing.extend(left_out);
                }
                Command::Eval(eval) => {
                    let place = format!("{file}:{}", eval.line);
                    let excuse = || excuse(file, &eval.query).map(str::to_owned);
                    if let Some(reason) = out_of_scope(eval, &missing).or_else(excuse) {
                        report.skipped.entry(reason).or_default().push(place);
                    } else if let Err(wrong) = run_eval(eval, &raw, &viewed, report) {
                        report.wrong.push(format!("{place} {}\n  {wrong}", eval.query));
                    }
                }
            }
        }
    }
}

fn out_of_scope(eval: &Eval, missing: &[&LeftOut]) -> Option<String> {
    if let Err(Error::Invalid(Invalid::Experimental(what))) = Query::parse(&eval.query) {
        return Some(format!("experimental: {what}"));
    }
    let expr = parse(&eval.query).ok()?;
    let selects = |labels| !walk_expr(&mut Avoids(labels), &expr).unwrap();
    missing.iter().find(|LeftOut(labels, _)| selects(labels)).map(|left| left.1.to_owned())
}

/// Walks on until a selector selects these labels.
struct Avoids<'a>(&'a Labels);

impl ExprVisitor for Avoids<'_> {
    type Error = std::convert::Infallible;

    fn pre_visit(&mut self, expr: &Expr) -> Result<bool, Self::Error> {
        let (Expr::VectorSelector(vs) | Expr::MatrixSelector(MatrixSelector { vs, .. })) = expr
        else {
            return Ok(true);
        };
        let named = vs.name.as_ref().is_none_or(|name| name == self.0.get("__name__"));
        Ok(!(named && vs.matchers.matchers.iter().all(|m| m.is_match(self.0.get(&m.name)))))
    }
}

fn run_eval(
    eval: &Eval,
    raw: &Database,
    viewed: &Database,
    report: &mut Report,
) -> Result<(), String> {
    check(eval, &raw.ask(&eval.query, eval.when)).map_err(|wrong| format!("raw: {wrong}"))?;
    if let Ok(query) = Query::parse(&eval.query) {
        viewed.engine.set_views(&step_views(&query, eval.when.steps().into())).unwrap();
        panewise_promql::fill_derived_views(&viewed.engine).unwrap();
    }
    let outcome = viewed.ask(&eval.query, eval.when);
    check(eval, &outcome).map_err(|wrong| format!("from views: {wrong}"))?;
    report.passed += 1;
    report.from_views += usize::from(outcome.is_ok_and(|outcome| outcome.route != Route::Raw));
    Ok(())
}

fn check(eval: &Eval, outcome: &Result<Outcome, Error>) -> Result<(), String> {
    let right = match (&eval.expected, outcome) {
        (Expected::Failure(_), Err(Error::Read(_))) => false,
        // Prometheus's messages may go on to name the series.
        (Expected::Failure(Message::Exact(start)), Err(error)) => {
            error.to_string().starts_with(start)
        }
        (Expected::Failure(_), Err(_)) => true,
        (Expected::Text(text), Ok(outcome)) => outcome.text.as_ref() == Some(text),
        (Expected::Series { series, ordered }, Ok(outcome)) => {
            let (mut expected, mut found) = (series.clone(), outcome.series.clone());
            if !ordered {
                expected.sort_by(|(a, _), (b, _)| a.cmp(b));
            }
            // The series of a range query must arrive sorted.
            if !ordered && matches!(eval.when, When::Instant(_)) {
                found.sort_by(|(a, _), (b, _)| a.cmp(b));
            }
            same_series(&expected, &found)
        }
        _ => false,
    };
    match outcome {
        Ok(Outcome { warnings, infos, .. })
            if !(admits(&eval.warnings, warnings) && admits(&eval.infos, infos)) =>
        {
            Err(format!("{warnings:?} {infos:?}"))
        }
        _ if right => Ok(()),
        Ok(outcome) => Err(outcome.json.clone()),
        Err(error) => Err(error.to_string()),
    }
}

fn admits(expected: &Option<Vec<Message>>, found: &[String]) -> bool {
    expected.as_ref().is_none_or(|expected| {
        expected.iter().all(|message| found.iter().any(|line| message.admits(line)))
            && found.iter().all(|line| expected.iter().any(|message| message.admits(line)))
    })
}

pub fn same_series(expected: &[Series], found: &[Series]) -> bool {
    let same = |((labels, points), (other_labels, others)): (&Series, &Series)| {
        labels == other_labels
            && points.len() == others.len()
            && points.iter().zip(others).all(|(a, b)| a.0 == b.0 && a.1.admits(&b.1))
    };
    expected.len() == found.len() && expected.iter().zip(found).all(same)
}
