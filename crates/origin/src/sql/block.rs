//! Finds each `SELECT … FROM table WHERE …` of a statement, and takes its time bounds out.

use std::ops::Range;

use panewise_model::{Span, Timestamp};

use super::bounds::Bounds;
use super::test;
use super::tokens::{self, Flavor, Kind, Token, Tokens};
use crate::tables::{Asked, Query, Selection, Source};

pub const MOST_STATEMENT_BYTES: usize = 64 << 10;
/// A statement with one of these may write, lock or change a setting.
const ACTING: &str = "insert update delete merge into for settings ;";
const AFTER_GROUPS: &str = "having window qualify order limit offset fetch";
/// A block without one of these, or a call, groups nothing.
const GROUPING: &str = "group distinct";

/// A `SELECT` over one table.
pub struct Block<'t> {
    pub all: Tokens<'t>,
    pub is_distinct: bool,
    pub items: Vec<Tokens<'t>>,
    /// The table with its alias.
    pub from: Tokens<'t>,
    pub table: Tokens<'t>,
    /// Its alias, or else the last part of its name.
    pub known_as: &'t Token<'t>,
    pub filter: Tokens<'t>,
    pub groups: Vec<Tokens<'t>>,
    /// `HAVING`, `ORDER BY` and the like.
    pub tail: Tokens<'t>,
}

/// A block that views might answer.
pub struct Found {
    pub place: Range<usize>,
    pub asked: Asked,
    /// Its time bounds, as it wrote them.
    pub bounds: String,
}

/// `now` is the origin's time.
pub fn find(sql: &str, flavor: Flavor, now: Timestamp) -> Vec<Found> {
    let all = (sql.len() <= MOST_STATEMENT_BYTES).then(|| tokens::read(sql, flavor));
    let all = all.flatten().unwrap_or_default();
    let mut statement = all.as_slice();
    while let [rest @ .., last] = statement
        && last.is(";")
    {
        statement = rest;
    }
    if let ([rest @ .., word, _], Flavor::ClickHouse) = (statement, flavor)
        && word.is("format")
    {
        statement = rest;
    }
    let levels = tokens::levels(statement);
    let has_with = levels.iter().any(|level| level.first().is_some_and(|first| first.is("with")));
    let only_reads = statement.first().is_some_and(|first| first.is("select with"))
        && !levels.iter().copied().flatten().any(|token| token.is(ACTING));
    // ClickHouse's WITH can give any name inside it another meaning.
    if !only_reads || (has_with && flavor == Flavor::ClickHouse) {
        return Vec::new();
    }
    let may_be_defined = |name: &Token<'_>| {
        let mut pairs = levels.iter().flat_map(|level| level.windows(2));
        has_with
            && pairs
                .any(|it| it[0].is("with recursive ,") && it[1].name(flavor) == name.name(flavor))
    };
    let arms = levels.iter().flat_map(|level| level.split(|it| it.is("union intersect except")));
    let blocks =
        arms.filter_map(|arm| Block::of(&arm[arm.iter().position(|it| it.is("select"))?..]));
    let blocks = blocks.filter(|block| block.may_group() && !may_be_defined(&block.table[0]));
    blocks.filter_map(|block| block.found(sql, flavor, now)).collect()
}

impl<'t> Block<'t> {
    pub fn of(all: Tokens<'t>) -> Option<Self> {
        let is_nested = |level: &Tokens<'_>| level.iter().any(|token| token.is("select"));
        if tokens::levels(all.get(1..)?).iter().any(is_nested) {
            return None;
        }
        let is_distinct = all.get(1)?.is("distinct");
        let rest = &all[1 + usize::from(is_distinct)..];
        let from = rest.windows(2).position(|it| it[1].is("from") && !it[0].is("distinct"))? + 1;
        let (items, rest) = (&rest[..from], &rest[from + 1..]);
        let (from, rest) = rest.split_at(rest.iter().position(|token| token.is("where"))?);
        let (rest, tail) = cut(&rest[1..], AFTER_GROUPS);
        let (filter, groups) = match cut(rest, "group") {
            (filter, [_, by, groups @ ..]) if by.is("by") => (filter, groups),
            (filter, []) => (filter, &[][..]),
            _ => return None,
        };
        let (table, alias) = from
            .split_at(if from.get(1).is_some_and(|it| it.is(".")) { 3 } else { 1 }.min(from.len()));
        let known_as = match alias {
            [] => table.last()?,
            [alias] => alias,
            [word, alias] if word.is("as") => alias,
            _ => return None,
        };
        let is_name = |it: &Token<'_>| {
            matches!(it.kind, Kind::Word | Kind::QuotedName) && !it.is("only final")
        };
        let is_plain =
            table.iter().step_by(2).chain([known_as]).all(is_name) && !items[0].is("on all top");
        let (items, groups) = (tokens::list(items), tokens::list(groups));
        is_plain.then_some(Self {
            all,
            is_distinct,
            items,
            from,
            table,
            known_as,
            filter,
            groups,
            tail,
        })
    }

    fn may_group(&self) -> bool {
        self.all.iter().any(|token| token.is(GROUPING))
            || self.items.iter().copied().flatten().any(|token| token.kind == Kind::Round)
    }

    /// The column that the tokens name, with or without its table, and what follows it.
    pub fn column(
        &self,
        tokens: Tokens<'t>,
        flavor: Flavor,
    ) -> Option<(&'t Token<'t>, Tokens<'t>)> {
        let (column, rest) = match tokens {
            [table, dot, column, rest @ ..] if dot.is(".") => {
                (table.name(flavor) == self.known_as.name(flavor)).then_some((column, rest))?
            }
            _ => tokens.split_first()?,
        };
        column.name(flavor).map(|_| (column, rest))
    }

    fn found(&self, sql: &str, flavor: Flavor, now: Timestamp) -> Option<Found> {
        let all = conjuncts(self.filter)?;
        let times = all.iter().filter_map(|test| {
            let (column, rest) = self.column(test, flavor)?;
            Some((*test, column, Bounds::of(rest, now)?))
        });
        let mut times = Vec::from_iter(times);
        let (_, time, _) = *times.iter().find(|(.., it)| it.inner.start > Timestamp::MIN)?;
        times.retain(|(_, column, _)| column.name(flavor) == time.name(flavor));
        let inner = times.iter().map(|it| it.2.inner).fold(Span::ALL, Span::intersect);

        let (mut filter, mut tests) = ("1 = 1".to_owned(), Vec::new());
        for other in all.iter().filter(|it| !times.iter().any(|time| std::ptr::eq(time.0, **it))) {
            match test::read(self, other, flavor) {
                Some(test) => tests.push(test),
                None if test::is_always_true(other) => {}
                None => filter.extend([" AND ", tokens::text(other)]),
            }
        }
        let text = tokens::edited(
            sql,
            tokens::range(self.all),
            &[(tokens::range(self.filter), filter.clone())],
        );
        let source =
            Source { table: tokens::text(self.table).to_owned(), time: time.text().to_owned() };
        let filter = format!("FROM {} WHERE ({filter})", tokens::text(self.from));
        let query = Query {
            selection: Selection { tests, ..Selection::untested(source, filter) },
            text,
            assumes_utc: times.iter().any(|(.., bounds)| bounds.assumes_utc),
            lifted: Vec::new(),
        };
        let bounds = Vec::from_iter(times.iter().map(|it| tokens::text(it.0))).join(" AND ");
        let found =
            Found { place: tokens::range(self.all), asked: Asked::new(query, inner), bounds };
        (!inner.is_empty()).then_some(found)
    }
}

fn cut<'t>(tokens: Tokens<'t>, before: &str) -> (Tokens<'t>, Tokens<'t>) {
    tokens.split_at(tokens.iter().position(|token| token.is(before)).unwrap_or(tokens.len()))
}

/// The tests that `AND` joins; `None` if it is not the loosest operator.
fn conjuncts(tokens: Tokens<'_>) -> Option<Vec<Tokens<'_>>> {
    let (mut tests, mut start, mut cases, mut is_between) = (Vec::new(), 0, 0_usize, false);
    for (position, token) in tokens.iter().enumerate() {
        match () {
            () if token.is("case") => cases += 1,
            () if token.is("end") => cases = cases.checked_sub(1)?,
            () if cases > 0 => {}
            () if token.is("or xor ,") => return None,
            () if token.is("between") => is_between = true,
            () if token.is("and") && !std::mem::take(&mut is_between) => {
                tests.push(&tokens[std::mem::replace(&mut start, position + 1)..position]);
            }
            () => {}
        }
    }
    tests.push(&tokens[start..]);
    let flat = tests.into_iter().flat_map(|test| match test {
        [only] if only.kind == Kind::Round => conjuncts(&only.inner).unwrap_or(vec![test]),
        _ => vec![test],
    });
    Some(flat.collect())
}
