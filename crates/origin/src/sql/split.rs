//! Cuts a block into what the origin computes for each tile, and a remainder over the results.
//!
//! An expression is never interpreted. It is enough to know that it depends on its row alone.

use std::ops::Range;

use foldhash::HashMap;

use super::block::Block;
use super::call::{Call, Function};
use super::tokens::{self, Flavor, Kind, Tokens};
use super::{Column, Schema};
use crate::tables::{Result, unsuited};

/// Brackets after these are no call of a function that the catalog lists.
const SYNTAX: &str = "and or not in between like ilike when then else case as by having over from \
    zone cast coalesce nullif greatest least trim position substring extract limit offset interval";
const POSTGRES_SYNTAX: &str = "any all some array row";
/// An expression with one of these needs more than its row, or defines a name.
const NOT_OF_A_ROW: &str = "over with collate current_date current_time current_timestamp localtime \
    localtimestamp all";
const CLOCK_TEXTS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];
/// In the clauses after `GROUP BY`, these end an expression.
const SEPARATORS: &str = ", by having order partition asc desc nulls limit offset with window";
/// A name after one of these is an operand, and no alias.
const OPERATORS: &str = "and or not like ilike from zone is";

#[derive(Clone, PartialEq)]
pub struct Measure {
    pub function: Function,
    pub input: String,
    pub condition: Option<String>,
    /// The whole call.
    pub text: String,
}

pub struct GroupKey<'t> {
    pub tokens: Tokens<'t>,
    /// What the remainder calls it. A column keeps its own name.
    pub name: String,
    is_column: bool,
}

pub struct Split<'t> {
    pub keys: Vec<GroupKey<'t>>,
    pub calls: Vec<(Range<usize>, Measure)>,
    /// All the remainder's changes, but for those calls.
    pub edits: Vec<(Range<usize>, String)>,
    flavor: Flavor,
    /// Whether each known function that is no aggregate depends on its arguments alone.
    functions: &'t HashMap<String, bool>,
    /// The names that stand for something else than a stored column.
    shadowed: Vec<String>,
}

/// In lower case.
pub fn called_names(block: &Block<'_>) -> Vec<String> {
    let pairs = tokens::levels(block.all).into_iter().flat_map(|level| level.windows(2));
    let calls = pairs.filter(|pair| pair[0].kind == Kind::Word && pair[1].kind == Kind::Round);
    calls.map(|pair| pair[0].text().to_ascii_lowercase()).collect()
}

pub fn quoted(name: &str, flavor: Flavor) -> String {
    let name =
        if flavor == Flavor::ClickHouse { name.replace('\\', "\\\\") } else { name.to_owned() };
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The item's expression, and whether an alias follows it. `name` is what the origin calls it.
fn unaliased<'t>(item: Tokens<'t>, name: &str, flavor: Flavor) -> (Tokens<'t>, bool) {
    match item {
        [expression @ .., word, _] if word.is("as") => (expression, true),
        [.., before, last]
            if before.kind != Kind::Symbol
                && !before.is(OPERATORS)
                && last.name(flavor).as_deref() == Some(name) =>
        {
            (&item[..item.len() - 1], true)
        }
        _ => (item, false),
    }
}

impl<'t> Split<'t> {
    pub fn of(
        block: &Block<'t>,
        outputs: &[Column],
        schema: &Schema,
        functions: &'t HashMap<String, bool>,
        flavor: Flavor,
    ) -> Result<Self> {
        if outputs.len() != block.items.len() {
            return Err(unsuited("it selects all columns"));
        }
        let items = block.items.iter().zip(outputs);
        let items =
            Vec::from_iter(items.map(|(item, it)| (unaliased(item, &it.name, flavor), &it.name)));
        // In ClickHouse an alias hides a column everywhere, but in its own expression.
        let aliases =
            items.iter().filter(|((_, has_alias), _)| *has_alias && flavor == Flavor::ClickHouse);
        let shadowed = aliases.map(|(_, name)| *name).chain(&schema.computed).cloned().collect();
        let mut split = Self {
            keys: Vec::new(),
            calls: Vec::new(),
            edits: Vec::new(),
            flavor,
            functions,
            shadowed,
        };
        let own_alias = |position: usize| {
            Some(items[position].1.as_str())
                .filter(|name| !schema.computed.iter().any(|it| it == name))
        };

        let lists_values = block.is_distinct && block.groups.is_empty();
        let mut keys = Vec::from_iter((0..items.len()).filter(|_| lists_values).map(Ok));
        keys.extend(block.groups.iter().map(|group| {
            let [only] = group else { return Err(*group) };
            let name = only
                .name(flavor)
                .filter(|name| flavor == Flavor::ClickHouse || !schema.columns.contains_key(name));
            let position =
                only.text().parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let named = || items.iter().position(|(_, output)| Some(*output) == name.as_ref());
            position.filter(|position| *position < items.len()).or_else(named).ok_or(*group)
        }));
        for key in keys {
            let tokens = key.map_or_else(|tokens| tokens, |position| items[position].0.0);
            split.require_of_a_row(tokens, key.ok().and_then(own_alias))?;
            let column = block.column(tokens, flavor).filter(|(column, rest)| {
                rest.is_empty()
                    && column.name(flavor).is_some_and(|it| schema.columns.contains_key(&it))
            });
            let name = column.map_or(format!("panewise_key{}", split.keys.len()), |(it, _)| {
                it.text().to_owned()
            });
            if split.keys.iter().all(|known| !tokens::are_same(known.tokens, tokens, flavor)) {
                split.keys.push(GroupKey { tokens, name, is_column: column.is_some() });
            }
        }
        split.require_of_a_row(block.filter, None)?;

        for (position, ((expression, has_alias), name)) in items.iter().enumerate() {
            let before = split.edits.len() + split.calls.len();
            if !split.replace_key(expression) {
                split.remainder(expression, own_alias(position))?;
            }
            // Its name would follow its new text.
            if !has_alias && split.edits.len() + split.calls.len() > before {
                let end = tokens::range(expression).end;
                split.edits.push((end..end, format!("AS {}", quoted(name, flavor))));
            }
        }
        split.remainder(block.tail, None)?;
        match split.keys.is_empty() && split.calls.is_empty() {
            true => Err(unsuited("it aggregates nothing")),
            false => Ok(split),
        }
    }

    fn replace_key(&mut self, tokens: Tokens<'_>) -> bool {
        let is_meant = |key: &&GroupKey<'_>| {
            !key.is_column && tokens::are_same(key.tokens, tokens, self.flavor)
        };
        let edit =
            self.keys.iter().find(is_meant).map(|key| (tokens::range(tokens), key.name.clone()));
        edit.map(|edit| self.edits.push(edit)).is_some()
    }

    /// Only whole expressions are taken for keys, so no precedence is involved. A key that this
    /// misses names a column that the remainder lacks, and the origin refuses that.
    fn remainder(&mut self, tokens: Tokens<'_>, own_alias: Option<&str>) -> Result<()> {
        for part in tokens.split(|token| token.is(SEPARATORS)) {
            if part.len() > 1 && self.replace_key(part) {
                continue;
            }
            let mut at = 0;
            while let Some(token) = part.get(at) {
                if let Some((length, measure)) = self.measure(&part[at..], own_alias)? {
                    self.calls.push((tokens::range(&part[at..at + length]), measure));
                    at += length;
                    continue;
                }
                let is_window = part.get(at + 2).is_some_and(|it| it.is("over"));
                if !is_window && self.purity(part, at).is_none() {
                    return Err(unsuited(format!("{} cannot be merged", token.text())));
                }
                self.remainder(&token.inner, own_alias)?;
                at += 1;
            }
        }
        Ok(())
    }

    /// Whether the token, if it calls a function, depends on its arguments alone. `None` if the
    /// function is unknown, and so may be an aggregate.
    fn purity(&self, tokens: Tokens<'_>, at: usize) -> Option<bool> {
        let (token, before) = (&tokens[at], tokens[..at].last());
        let is_call = token.name(self.flavor).is_some()
            && tokens.get(at + 1).is_some_and(|it| it.kind == Kind::Round);
        let is_syntax =
            token.is(SYNTAX) || (self.flavor == Flavor::Postgres && token.is(POSTGRES_SYNTAX));
        match before {
            _ if !is_call => Some(true),
            Some(before) if before.is(".") => None,
            Some(before) if before.is(":: as") => Some(true),
            _ if is_syntax => Some(true),
            _ => self.functions.get(&token.text().to_ascii_lowercase()).copied(),
        }
    }

    pub fn require_of_a_row(&self, tokens: Tokens<'_>, own_alias: Option<&str>) -> Result<()> {
        let is_shadowed =
            |name: String| Some(name.as_str()) != own_alias && self.shadowed.contains(&name);
        for (at, token) in tokens.iter().enumerate() {
            let next = tokens.get(at + 1);
            let is_call = next.is_some_and(|next| next.kind == Kind::Round);
            let reads_clock = token.kind == Kind::Text && {
                let mut words = token.content().split(|c: char| !c.is_ascii_alphabetic());
                words.any(|word| CLOCK_TEXTS.iter().any(|clock| word.eq_ignore_ascii_case(clock)))
            };
            // ClickHouse takes a lone name after IN for a table.
            let reads_table = token.is("in")
                && next.is_none_or(|list| match &list.inner[..] {
                    [] => true,
                    all => {
                        self.flavor == Flavor::ClickHouse
                            && all[0].name(self.flavor).is_some()
                            && all.iter().all(|it| it.kind != Kind::Round && !it.is(","))
                    }
                });
            let is_keyword = token.is(NOT_OF_A_ROW) && !(is_call && token.is("all"));
            if reads_clock
                || reads_table
                || is_keyword
                || token.is("as")
                || self.purity(tokens, at) != Some(true)
                || (!is_call && token.name(self.flavor).is_some_and(is_shadowed))
            {
                return Err(unsuited(format!("{} may depend on more than a row", token.text())));
            }
            let is_cast = tokens[..at].last().is_some_and(|before| before.is("cast"));
            let end = token.inner.iter().position(|it| is_cast && it.is("as"));
            self.require_of_a_row(&token.inner[..end.unwrap_or(token.inner.len())], own_alias)?;
        }
        Ok(())
    }

    /// The aggregate that the tokens start with, and how many of them it takes.
    fn measure(
        &self,
        tokens: Tokens<'_>,
        own_alias: Option<&str>,
    ) -> Result<Option<(usize, Measure)>> {
        let Some(Call { mut function, mut arguments, condition, length }) =
            Call::of(tokens, self.flavor)
        else {
            return Ok(None);
        };
        if tokens.get(length).is_some_and(|next| next.is("over")) {
            return Ok(None);
        }
        if let (Function::Count, [[word, input @ ..]]) = (function, &arguments[..])
            && word.is("distinct")
        {
            (function, arguments) = (Function::CountDistinct, vec![input]);
        }
        let input = match (function, &arguments[..]) {
            (Function::Count, []) => "1",
            (Function::Count, [[star]]) if star.is("*") => "1",
            (_, [input])
                if !input.iter().any(|token| token.is("distinct order"))
                    && !tokens::text(input).ends_with('*') =>
            {
                self.require_of_a_row(input, own_alias)?;
                tokens::text(input)
            }
            _ => {
                return Err(unsuited(format!(
                    "{} cannot be merged",
                    tokens::text(&tokens[..length])
                )));
            }
        };
        condition.iter().try_for_each(|test| self.require_of_a_row(test, own_alias))?;
        let condition = condition.map(|test| tokens::text(test).to_owned());
        let text = tokens::text(&tokens[..length]).to_owned();
        Ok(Some((length, Measure { function, input: input.to_owned(), condition, text })))
    }
}
