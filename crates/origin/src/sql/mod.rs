//! Origins that speak SQL. The origin itself finishes each answer.
//!
//! A block's table is replaced by its tiles' partial states, as literals, together with those of
//! its edges. So names, types, collations, numeric rules and formats are the origin's own, and the
//! one round trip that the edges need anyway is all that a request costs.

mod block;
mod bounds;
mod call;
mod plan;
mod split;
mod statements;
mod test;
mod tokens;

use std::collections::BTreeMap;

use foldhash::HashMap;
use panewise_model::{Duration, Span, Timestamp};

pub use self::block::MOST_STATEMENT_BYTES;
pub use self::bounds::local_time;
pub use self::call::Function;
pub use self::plan::{Merge, Partial, Plan};
pub use self::split::Measure;
pub use self::tokens::Flavor;
use crate::Served;
use crate::tables::{
    Asked, Changes, Comparable, Literal, Measurement, Number, Outcome, Print, Query, Result, Rows,
    Selection, Source, State, System, Tables, unsuited,
};

/// Each value as text.
pub type Table = Vec<Vec<Option<String>>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Integer,
    Decimal,
    Double,
    /// Its values can be taken out as text and put back.
    Portable,
    Other,
}

pub struct Schema {
    /// Those that hold instants say whether they need a zone to do so.
    pub columns: HashMap<String, Option<Zoning>>,
    pub comparable: HashMap<String, Comparable>,
    /// Names whose values are not stored in the row.
    pub computed: Vec<String>,
    /// Whether a time without a zone is one in UTC.
    pub is_utc: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Zoning {
    Universal,
    Local,
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    /// As [`Dialect::exported`] gave it.
    Text(&'a str),
    Number(Number),
}

pub trait Dialect: Send + Sync + 'static {
    type Watch: Default + Send;
    const FLAVOR: Flavor;

    /// Fails unless the result is whole.
    fn select(&self, sql: &str) -> impl Future<Output = Result<Table>> + Send;
    fn describe(&self, sql: &str) -> impl Future<Output = Result<Vec<Column>>> + Send;
    fn schema(&self, source: &Source) -> impl Future<Output = Result<Schema>> + Send;
    /// Those of the names that are no aggregates, and whether each depends on its arguments alone.
    fn functions(
        &self,
        names: &[String],
    ) -> impl Future<Output = Result<HashMap<String, bool>>> + Send;
    fn changes(
        &self,
        source: &Source,
        watch: &mut Self::Watch,
    ) -> impl Future<Output = Result<Changes>> + Send;
    /// How far the origin's clock is ahead.
    fn skew(&self) -> Duration;

    fn instant(time: Timestamp) -> String;
    fn slot(time: &str, width_secs: i64) -> String;
    /// An integer for each row, which changes where a suspect change may have changed the row.
    fn mark(time: &str) -> String;
    fn aggregate(name: &str, input: &str, condition: Option<&str>) -> String;
    /// What to select for a column whose own text would lose something.
    fn exported(_name: &str, _: &Partial) -> Option<String> {
        None
    }

    /// As a fill gives that value of a column; `None` if only the origin can tell.
    fn key_text(kind: Comparable, value: &Literal) -> Option<String>;

    /// A `SELECT` of the cells, which come column by column.
    fn literal<'a>(columns: impl Iterator<Item = (&'a Partial, Vec<Cell<'a>>)>) -> String;

    /// For a function that estimates: its state's expression, and the exact function.
    fn sketch(_: &Measure) -> Option<(String, String)> {
        None
    }

    fn read_sketch(_: Merge, _text: &str) -> Option<State> {
        None
    }
}

impl<D: Dialect> System for D {
    type Plan = Plan;
    type Watch = D::Watch;

    async fn plan(&self, query: &Query) -> Result<Plan> {
        Plan::new(self, query).await
    }

    async fn fill(
        &self,
        plan: &Plan,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, (Rows, Print)>> {
        let lifted = plan.lifted.iter().map(|(partial, _)| partial);
        let partials = Vec::from_iter(lifted.chain(&plan.partials).cloned());
        statements::fetch(self, &plan.selection, &partials, spans, Some(width), None).await
    }

    fn key_text(plan: &Plan, column: usize, value: &Literal) -> Option<String> {
        <D as Dialect>::key_text(plan.lifted[column].1, value)
    }

    async fn measure(&self, source: &Source, column: &str, span: Span) -> Result<Measurement> {
        statements::measure(self, source, column, span).await
    }

    async fn prints(
        &self,
        selection: &Selection,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, Print>> {
        let tiles = statements::fetch(self, selection, &[], spans, Some(width), None).await?;
        Ok(tiles.into_iter().map(|(slot, (_, print))| (slot, print)).collect())
    }

    async fn changes(&self, source: &Source, watch: &mut D::Watch) -> Result<Changes> {
        Dialect::changes(self, source, watch).await
    }

    async fn audit(
        &self,
        plan: &Plan,
        selection: &Selection,
        spans: &[Span],
        rows: Rows,
    ) -> Result<Option<String>> {
        plan.audit(self, selection, spans, &rows).await
    }
}

/// A statement with blocks that views may answer, now or later.
#[derive(Default)]
pub struct Statement {
    text: String,
    blocks: Vec<Asked>,
    are_rewritten: Vec<bool>,
    pub rewritten: Option<(String, Served)>,
}

impl Statement {
    pub fn is_candidate(&self) -> bool {
        !self.blocks.is_empty()
    }
}

impl<D: Dialect> Tables<D> {
    pub(crate) fn has_candidates(&self, sql: &str) -> bool {
        !block::find(sql, D::FLAVOR, self.now()).is_empty()
    }

    pub(crate) async fn rewrite(&self, sql: &str) -> Statement {
        let (mut statement, mut edits) = (Statement::default(), Vec::new());
        let mut served = Served { as_of: Timestamp::MAX, error_bound: None };
        for mut found in block::find(sql, D::FLAVOR, self.now() + self.system.skew()) {
            let before = edits.len();
            if let Some(pinned) = self.pin(&mut found.asked) {
                match pinned.plan.finish(&self.system, &pinned, &found.bounds).await {
                    Ok(text) => {
                        edits.push((found.place, text));
                        served = served.and(Served {
                            as_of: pinned.as_of,
                            error_bound: pinned.plan.error_bound,
                        });
                    }
                    Err(error) => {
                        tracing::debug!("{:?} is forwarded, since {error}", found.asked.query.text);
                        self.note(&found.asked, Outcome::Failed);
                    }
                }
            }
            statement.blocks.push(found.asked);
            statement.are_rewritten.push(edits.len() > before);
        }
        if statement.is_candidate() {
            sql.clone_into(&mut statement.text);
        }
        let sql = (!edits.is_empty()).then(|| tokens::edited(sql, 0..sql.len(), &edits));
        Statement { rewritten: sql.map(|sql| (sql, served)), ..statement }
    }

    /// Its blocks share the time equally.
    pub(crate) fn note_statement(&self, statement: &Statement, outcome: Outcome) {
        if statement.is_candidate() {
            let bound = statement.rewritten.as_ref().and_then(|(_, served)| served.error_bound);
            self.observe(&statement.text, &statement.blocks, outcome, bound);
        }
        let shares = statement.blocks.len() as u32;
        for (asked, is_rewritten) in statement.blocks.iter().zip(&statement.are_rewritten) {
            match outcome {
                Outcome::Served(took) if *is_rewritten => {
                    self.note(asked, Outcome::Served(took / shares))
                }
                Outcome::Served(took) | Outcome::Forwarded(took) => {
                    self.note(asked, Outcome::Forwarded(took / shares))
                }
                Outcome::Failed if *is_rewritten => self.note(asked, outcome),
                Outcome::Failed => {}
            }
        }
    }
}

/// The parts of a name such as `schema."Table"`, as the catalog spells them.
pub fn name_parts(name: &str, flavor: Flavor) -> Result<Vec<String>> {
    let tokens = tokens::read(name, flavor).ok_or_else(|| unsuited("a name cannot be read"))?;
    Ok(tokens.iter().filter_map(|token| token.name(flavor)).collect())
}

/// A result's row as its `N` texts, with an empty one for NULL.
pub fn texts<const N: usize>(row: &[Option<String>]) -> [&str; N] {
    std::array::from_fn(|at| row.get(at).and_then(Option::as_deref).unwrap_or_default())
}
