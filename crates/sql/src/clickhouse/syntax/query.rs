//! `SELECT` and its clauses.

use super::{
    Cursor, Expr, Item, Join, Limit, Query, Select, Sort, Source, TUPLE, Table, TableName, Union,
    With,
};
use crate::Error;

/// Words that start a clause, and so are no alias unless `AS` comes first.
const CLAUSE_WORDS: [&str; 35] = [
    "FROM",
    "WHERE",
    "PREWHERE",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "SETTINGS",
    "FORMAT",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "WITH",
    "WINDOW",
    "QUALIFY",
    "INTO",
    "FINAL",
    "SAMPLE",
    "ARRAY",
    "JOIN",
    "INNER",
    "LEFT",
    "RIGHT",
    "FULL",
    "CROSS",
    "GLOBAL",
    "ALL",
    "ANY",
    "ASOF",
    "SEMI",
    "ANTI",
    "PASTE",
    "ON",
    "USING",
];

impl Cursor<'_> {
    pub(super) fn query(&mut self) -> Result<Query, Error> {
        let depth = self.depth;
        self.descend()?;
        let (first, mut unions) = (self.select()?, Vec::new());
        while self.take("UNION") {
            self.descend()?;
            let kind = self.take_any(&["ALL", "DISTINCT"]);
            let distinct = kind.ok_or_else(|| self.expected("ALL or DISTINCT"))? == "DISTINCT";
            unions.push(Union { distinct, select: self.select()? });
        }
        self.refuse(&["EXCEPT", "INTERSECT", "INTO OUTFILE"])?;
        self.depth = depth;
        Ok(Query { first, unions })
    }

    /// Reads on from the opening bracket.
    pub(super) fn subquery(&mut self) -> Result<Box<Query>, Error> {
        let query = self.query()?;
        if self.sees("SETTINGS") {
            return Err(Error::unsupported("SETTINGS inside a subquery"));
        }
        self.expect(")")?;
        Ok(Box::new(query))
    }

    fn select(&mut self) -> Result<Select, Error> {
        let mut select = Select::default();
        if self.take("(") {
            select.items = vec![Item::Star { table: None, except: Vec::new() }];
            select.from = Some(Table { source: Source::Query(self.subquery()?), alias: None });
            return Ok(select);
        }
        if self.take("WITH") {
            self.refuse(&["RECURSIVE"])?;
            select.with = self.list(Self::with)?;
        }
        self.expect("SELECT")?;
        self.refuse(&["DISTINCT ON"])?;
        select.distinct = self.take("DISTINCT");
        select.items = self.list(Self::item)?;
        if self.take("FROM") {
            select.from = Some(self.table()?);
            while let Some(join) = self.join()? {
                self.descend()?;
                select.joins.push(join);
            }
        }
        for clause in ["PREWHERE", "WHERE"] {
            if self.take(clause) {
                select.filters.push(self.expression()?);
            }
        }
        if self.take("GROUP BY ALL") {
            select.group_by_all = true;
        } else if self.take("GROUP BY") {
            self.refuse(&["ROLLUP", "CUBE", "GROUPING SETS"])?;
            select.group_by = self.list(Self::expression)?;
            if let [Expr::Call(only)] = &select.group_by[..]
                && only.name == TUPLE
            {
                select.group_by = only.arguments.clone();
            }
        }
        self.refuse(&["WITH TOTALS", "WITH ROLLUP", "WITH CUBE"])?;
        if self.take("HAVING") {
            select.having = Some(self.expression()?);
        }
        self.refuse(&["WINDOW", "QUALIFY", "ORDER BY ALL"])?;
        select.order_by = self.order_by()?;
        select.limit = self.limit()?;
        if select.limit.count.is_some() && self.take("BY") {
            select.limit_by = Some((select.limit, self.list(Self::expression)?));
            select.limit = self.limit()?;
        }
        self.refuse(&["WITH TIES", "FETCH"])?;
        Ok(select)
    }

    fn with(&mut self) -> Result<With, Error> {
        let mut ahead = *self;
        if let (Ok(name), true) = (ahead.name(), ahead.take("AS (")) {
            *self = ahead;
            return Ok(With::Table(name, self.subquery()?));
        }
        let value = self.binding(0)?;
        self.expect("AS")?;
        Ok(With::Value(self.name()?, value))
    }

    fn item(&mut self) -> Result<Item, Error> {
        let mut ahead = *self;
        let table = match (ahead.table_name(), ahead.take(". *")) {
            (Ok(table), true) => {
                *self = ahead;
                Some(table)
            }
            _ if self.take("*") => None,
            _ => {
                let expr = self.binding(0)?;
                return Ok(Item::Expr(match self.alias()? {
                    Some(alias) => Expr::Alias(Box::new(expr), alias),
                    None => expr,
                }));
            }
        };
        let except =
            if self.take("EXCEPT (") { self.list_until(")", Self::name)? } else { Vec::new() };
        self.refuse(&["REPLACE", "APPLY"])?;
        Ok(Item::Star { table, except })
    }

    fn alias(&mut self) -> Result<Option<String>, Error> {
        if self.take("AS") {
            self.name().map(Some)
        } else if CLAUSE_WORDS.iter().any(|word| self.sees(word)) {
            Ok(None)
        } else {
            Ok(self.quoted_name()?.or_else(|| self.word().map(str::to_owned)))
        }
    }

    pub(super) fn table_name(&mut self) -> Result<TableName, Error> {
        let first = self.name()?;
        Ok(if !self.sees(". *") && self.take(".") {
            TableName { database: Some(first), name: self.name()? }
        } else {
            TableName { database: None, name: first }
        })
    }

    fn table(&mut self) -> Result<Table, Error> {
        let source = if self.take("(") {
            Source::Query(self.subquery()?)
        } else if self.take("numbers (") {
            Source::Numbers(self.list_until(")", Self::expression)?)
        } else {
            let table = self.table_name()?;
            if self.sees("(") {
                return Err(Error::unsupported(format!("the table function {}", table.name)));
            }
            Source::Named(table)
        };
        let alias = self.alias()?;
        self.refuse(&["FINAL", "SAMPLE", "ARRAY JOIN", "LEFT ARRAY JOIN"])?;
        Ok(Table { source, alias })
    }

    fn join(&mut self) -> Result<Option<Join>, Error> {
        let start = self.position();
        let strictness = |cursor: &mut Self| {
            cursor.take("ALL");
            let other = cursor.take_any(&["ANY", "ASOF", "SEMI", "ANTI", "PASTE", "ARRAY"]);
            other.map_or(Ok(()), |other| Err(Error::unsupported(format!("{other} JOIN"))))
        };
        let mut kind = self.take_any(&[",", "CROSS JOIN"]);
        let crosses = kind.is_some();
        if !crosses {
            self.take("GLOBAL");
            strictness(self)?;
            kind = self.take_any(&["INNER", "LEFT", "RIGHT", "FULL"]);
            self.take("OUTER");
            strictness(self)?;
            if self.position() == start && !self.sees("JOIN") {
                return Ok(None);
            }
            self.expect("JOIN")?;
        }
        let (table, mut on, mut using) = (self.table()?, None, Vec::new());
        if !crosses && self.take("USING") {
            let bracketed = self.take("(");
            using = self.list(Self::name)?;
            if bracketed {
                self.expect(")")?;
            }
        } else if !crosses {
            self.expect("ON")?;
            on = Some(self.expression()?);
        }
        let keeps_left = matches!(kind, Some("LEFT" | "FULL"));
        let keeps_right = matches!(kind, Some("RIGHT" | "FULL"));
        Ok(Some(Join { table, keeps_left, keeps_right, on, using }))
    }

    pub(super) fn order_by(&mut self) -> Result<Vec<Sort<Expr>>, Error> {
        if !self.take("ORDER BY") {
            return Ok(Vec::new());
        }
        self.list(|cursor| {
            let key = cursor.expression()?;
            let direction = cursor.take_any(&["ASC", "ASCENDING", "DESC", "DESCENDING"]);
            let nulls = cursor.take_any(&["NULLS FIRST", "NULLS LAST"]);
            cursor.refuse(&["COLLATE", "WITH FILL", "INTERPOLATE"])?;
            let descending = direction.is_some_and(|word| word.starts_with('D'));
            Ok(Sort { key, descending, nulls_first: nulls == Some("NULLS FIRST") })
        })
    }

    fn limit(&mut self) -> Result<Limit, Error> {
        let count = if self.take("LIMIT") { Some(self.binding(0)?) } else { None };
        if count.is_some() && self.take(",") {
            return Ok(Limit { offset: count, count: Some(self.binding(0)?) });
        }
        let offset = if self.take("OFFSET") { Some(self.binding(0)?) } else { None };
        Ok(Limit { count, offset })
    }
}
