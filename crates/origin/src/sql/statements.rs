//! The statements that fill tiles, finish a block from them, and audit them.

use std::collections::BTreeMap;

use panewise_model::{Duration, Span, Timestamp};

use super::plan::{Output, group_by};
use super::split::quoted;
use super::{Cell, Class, Dialect, Flavor, Merge, Partial, Plan, texts};
use crate::tables::{
    Key, Measurement, Number, Pinned, Print, Result, Rows, SAMPLED_ROWS, Selection, Source, State,
    is_near, unsuited, unusable,
};

/// `FROM` and `WHERE`, for the rows at these times.
fn rows_at<D: Dialect>(selection: &Selection, spans: &[Span], bounds: Option<&str>) -> String {
    let time = &selection.source.time;
    let test = |span: &Span| {
        let start =
            (span.start > Timestamp::MIN).then(|| format!("{time} >= {}", D::instant(span.start)));
        let end = (span.end < Timestamp::MAX).then(|| format!("{time} < {}", D::instant(span.end)));
        let tests = start.into_iter().chain(end).reduce(|start, end| format!("{start} AND {end}"));
        tests.unwrap_or_else(|| "1 = 1".to_owned())
    };
    let times = if spans.is_empty() {
        "1 = 0".to_owned()
    } else {
        Vec::from_iter(spans.iter().map(test)).join(" OR ")
    };
    let tests = selection.tests.iter().map(|test| test.text.as_str()).chain(bounds);
    format!(
        "{}{} AND ({times})",
        selection.filter,
        String::from_iter(tests.flat_map(|it| [" AND ", it]))
    )
}

pub async fn measure<D: Dialect>(
    dialect: &D,
    source: &Source,
    column: &str,
    span: Span,
) -> Result<Measurement> {
    let filter = format!("FROM {} WHERE 1 = 1", source.table);
    let all = Selection::untested(source.clone(), filter);
    let sql = format!(
        "SELECT count(DISTINCT panewise_value), count(*), max(panewise_slot) - min(panewise_slot) + 1 \
         FROM (SELECT {} AS panewise_value, {} AS panewise_slot {} LIMIT {SAMPLED_ROWS}) AS sample",
        quoted(column, D::FLAVOR),
        D::slot(&source.time, 1),
        rows_at::<D>(&all, &[span], None)
    );
    let row = dialect.select(&sql).await?.pop().unwrap_or_default();
    match texts(&row).map(|text| text.parse::<u64>().ok()) {
        [Some(distinct), Some(rows @ 1..), Some(secs)] => {
            Ok(Measurement { rows_per_second: rows as f64 / secs as f64, distinct })
        }
        _ => Err(unusable("it has no rows")),
    }
}

/// Takes each column's expression, and whether it is a key. Where no row passes, it gives none.
fn grouping(columns: impl Iterator<Item = (String, bool)>, rows: &str) -> String {
    let (mut items, mut keys) = (Vec::new(), Vec::new());
    for (position, (expression, is_key)) in columns.enumerate() {
        items.push(format!("{expression} AS panewise_part{position}"));
        keys.extend(is_key.then(|| format!("panewise_part{position}")));
    }
    let having = if keys.is_empty() { " HAVING count(*) > 0" } else { "" };
    format!("SELECT {} {rows}{}{having}", items.join(", "), group_by(keys.into_iter()))
}

/// Without a `width`, all rows are in slot 0 and have no fingerprint.
pub async fn fetch<D: Dialect>(
    dialect: &D,
    selection: &Selection,
    partials: &[Partial],
    spans: &[Span],
    width: Option<Duration>,
    bounds: Option<&str>,
) -> Result<BTreeMap<i64, (Rows, Print)>> {
    let time = &selection.source.time;
    let own = width.map(|width| {
        let slot = D::slot(time, width.millis() / 1_000);
        [(slot, true), ("count(*)".to_owned(), false), (format!("sum({})", D::mark(time)), false)]
    });
    let columns =
        Vec::from_iter(partials.iter().map(Partial::as_column).chain(own.into_iter().flatten()));
    let exported = (0..columns.len()).map(|at| {
        let name = format!("panewise_part{at}");
        partials.get(at).and_then(|partial| D::exported(&name, partial)).unwrap_or(name)
    });
    let exported = Vec::from_iter(exported).join(", ");
    let grouped = grouping(columns.into_iter(), &rows_at::<D>(selection, spans, bounds));
    let sql = format!("SELECT {exported} FROM ({grouped}) AS parts");

    let mut tiles = BTreeMap::<i64, (Rows, Print)>::new();
    let (mut key, mut states) = (Vec::new(), Vec::new());
    for row in dialect.select(&sql).await? {
        let (values, own) =
            row.split_at_checked(partials.len()).ok_or_else(|| unusable("a row is short"))?;
        let own = texts(own)
            .map(|text| if width.is_some() { text.parse::<i128>().ok() } else { Some(0) });
        let [Some(slot), Some(count), Some(marks)] = own else {
            return Err(unusable("a count is missing"));
        };
        states.clear();
        for (partial, text) in partials.iter().zip(values) {
            match partial.merge {
                Merge::Key | Merge::Opaque => key.push(text.as_deref().map(Box::from)),
                _ => states.push(state::<D>(partial, text.as_deref()).ok_or_else(|| {
                    unsuited(format!("a value of {} cannot be merged", partial.expression))
                })?),
            }
        }
        let (rows, print) = tiles.entry(slot as i64).or_default();
        print.add(count, marks);
        rows.add(&Key::from_iter(key.drain(..)), &states)?;
    }
    Ok(tiles)
}

fn state<D: Dialect>(partial: &Partial, text: Option<&str>) -> Option<State> {
    let number = || match (text, partial.column.class) {
        (None, _) => Some(None),
        (Some(text), Class::Double) => text.parse().ok().map(|float| Some(Number::Float(float))),
        (Some(text), _) => Number::exact(text).map(Some),
    };
    match partial.merge {
        Merge::Sum => number().map(State::Sum),
        Merge::Least => number().map(State::Least),
        Merge::Greatest => number().map(State::Greatest),
        sketch => D::read_sketch(sketch, text.unwrap_or_default()),
    }
}

impl Partial {
    fn as_column(&self) -> (String, bool) {
        (self.expression.clone(), self.merge == Merge::Key)
    }
}

impl Plan {
    /// The block for one request, which reads the table only in the gaps.
    pub async fn finish<D: Dialect>(
        &self,
        dialect: &D,
        pinned: &Pinned<Self>,
        bounds: &str,
    ) -> Result<String> {
        let (mut rows, selection) = (pinned.rows()?, &pinned.selection);
        if self.error_bound.is_none() {
            return Ok(self.block::<D>(selection, &rows, &pinned.gaps, bounds));
        }
        // Sketches are merged and finished here, so their edges must come first.
        let edges = fetch(dialect, selection, &self.partials, &pinned.gaps, None, Some(bounds));
        edges.await?.values().try_for_each(|(edge, _)| rows.merge(edge))?;
        match rows.is_empty() && self.keys.is_empty() {
            true => Err(unsuited("there is nothing to estimate")),
            false => Ok(self.block::<D>(selection, &rows, &[], bounds)),
        }
    }

    pub(super) fn block<D: Dialect>(
        &self,
        selection: &Selection,
        rows: &Rows,
        gaps: &[Span],
        bounds: &str,
    ) -> String {
        format!("{} ({}) {}", self.head, self.parts::<D>(selection, rows, gaps, bounds), self.foot)
    }

    /// The partial states of the tiles and of the gaps. The latter give texts their collation.
    fn parts<D: Dialect>(
        &self,
        selection: &Selection,
        rows: &Rows,
        gaps: &[Span],
        bounds: &str,
    ) -> String {
        let mut sql = self.literal::<D>(rows);
        // PostgreSQL plans each range best alone, and ClickHouse takes long over each SELECT.
        let at_once = if D::FLAVOR == Flavor::Postgres { 1 } else { usize::MAX };
        for gaps in gaps.chunks(at_once).filter(|_| self.error_bound.is_none()) {
            let columns = self.partials.iter().map(Partial::as_column);
            sql.extend([
                " UNION ALL ",
                &grouping(columns, &rows_at::<D>(selection, gaps, Some(bounds))),
            ]);
        }
        sql
    }

    fn literal<D: Dialect>(&self, rows: &Rows) -> String {
        let (mut keys, mut states) = (0.., 0..);
        D::literal(self.partials.iter().map(|partial| {
            let cells = if matches!(partial.merge, Merge::Key | Merge::Opaque) {
                let at = keys.next().unwrap_or_default();
                rows.iter()
                    .map(|(key, _)| key[at].as_deref().map_or(Cell::Null, Cell::Text))
                    .collect()
            } else {
                let at = states.next().unwrap_or_default();
                let share = if let Merge::Quantile(share) = partial.merge { share } else { 0.0 };
                rows.iter()
                    .map(|(_, states)| states[at].finish(share).map_or(Cell::Null, Cell::Number))
                    .collect()
            };
            (partial, cells)
        }))
    }

    /// Compares keys and aggregates, so that neither the order of ties nor a limit matters.
    pub(super) async fn audit<D: Dialect>(
        &self,
        dialect: &D,
        selection: &Selection,
        spans: &[Span],
        rows: &Rows,
    ) -> Result<Option<String>> {
        if rows.is_empty() && self.error_bound.is_some() {
            return Ok(None);
        }
        let keys = self.keys.len();
        let results = async |of: fn(&Output) -> &String, rows: String| {
            let outputs = self.keys.iter().chain(&self.measures).enumerate();
            let sql = grouping(outputs.map(|(at, output)| (of(output).clone(), at < keys)), &rows);
            let mut table = dialect.select(&sql).await?;
            table.sort_unstable();
            Ok::<_, crate::OriginError>(table)
        };
        let tiles = self.parts::<D>(selection, rows, &[Span::ALL], "1 = 0");
        let ours = results(|it| &it.merged, format!("FROM ({tiles}) AS tiles")).await?;
        let theirs = results(|it| &it.exact, rows_at::<D>(selection, spans, None)).await?;
        if ours.len() != theirs.len() {
            return Ok(Some(format!("it has {} groups, and not {}", ours.len(), theirs.len())));
        }
        let pairs = ours.iter().zip(&theirs).flat_map(|(ours, theirs)| ours.iter().zip(theirs));
        let outputs = self.keys.iter().chain(&self.measures).cycle();
        let number = |text: &Option<String>| text.as_ref()?.parse::<f64>().ok();
        let differing = pairs.zip(outputs).find(|((ours, theirs), output)| {
            let is_near = |(a, b)| output.tolerance > 0.0 && is_near(a, b, output.tolerance);
            ours != theirs && !number(ours).zip(number(theirs)).is_some_and(is_near)
        });
        Ok(differing.map(|(_, output)| format!("{} differs", output.exact)))
    }
}
