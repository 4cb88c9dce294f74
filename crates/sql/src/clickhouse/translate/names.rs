//! Resolves names. An alias is visible in its whole `SELECT`, and hides a column of the same name
//! everywhere but in its own definition.

use std::collections::HashMap;

use super::Translator;
use super::source::Scope;
use crate::Error;
use crate::clickhouse::syntax::{Call, Expr, Item, Select, Window, With};

const MAX_DEPTH: usize = 200;

pub struct Aliases<'a> {
    own: HashMap<&'a str, &'a Expr>,
    /// From the `WITH` of enclosing queries; a column hides these.
    inherited: &'a [(String, Expr)],
}

impl<'a> Aliases<'a> {
    pub fn of(select: &'a Select, inherited: &'a [(String, Expr)]) -> Result<Self, Error> {
        let mut own = HashMap::new();
        let mut pending: Vec<_> = (select.filters.iter().chain(&select.group_by))
            .chain(&select.having)
            .chain(select.order_by.iter().map(|sort| &sort.key))
            .collect();
        for with in &select.with {
            if let With::Value(name, expr) = with {
                own.insert(name.as_str(), expr);
            }
        }
        pending.extend(select.items.iter().filter_map(|item| match item {
            Item::Expr(expr) => Some(expr),
            Item::Star { .. } => None,
        }));
        while let Some(expr) = pending.pop() {
            if let Expr::Alias(inner, name) = expr
                && own.insert(name, inner).is_some_and(|other| *other != **inner)
            {
                return Err(Error::Invalid(format!("the alias {name} has two meanings")));
            }
            pending.extend(expr.children());
        }
        Ok(Self { own, inherited })
    }

    pub fn has(&self, name: &str) -> bool {
        self.own.contains_key(name)
    }
}

struct Resolver<'a, 't> {
    translator: &'a mut Translator<'t>,
    aliases: &'a Aliases<'a>,
    scope: &'a Scope,
    /// The aliases whose definitions are being read.
    defining: Vec<&'a str>,
}

impl Translator<'_> {
    /// The same expression without names and aliases.
    pub(super) fn resolve(
        &mut self,
        expr: &Expr,
        aliases: &Aliases<'_>,
        scope: &Scope,
    ) -> Result<Expr, Error> {
        Resolver { translator: self, aliases, scope, defining: Vec::new() }.resolve(expr, 0)
    }
}

impl<'a> Resolver<'a, '_> {
    fn resolve(&mut self, expr: &'a Expr, depth: usize) -> Result<Expr, Error> {
        if depth > MAX_DEPTH {
            return Err(Error::Limit(format!("aliases nest deeper than {MAX_DEPTH} levels")));
        }
        self.translator.spend(if matches!(expr, Expr::Subquery(_)) { 500 } else { 1 }, "")?;
        let (name, definition) = match expr {
            Expr::Literal(_) | Expr::Column(_) | Expr::Subquery(_) => return Ok(expr.clone()),
            Expr::Call(call) => return self.call(call, depth + 1),
            Expr::Alias(inner, name) => (name, &**inner),
            Expr::Name(table, name) => {
                let is_open = table.is_none() && !self.defining.contains(&name.as_str());
                let own = self.aliases.own.get(name.as_str()).filter(|_| is_open);
                let inherited =
                    || self.aliases.inherited.iter().rfind(|(known, _)| is_open && known == name);
                match (own, self.scope.find(table.as_deref(), name)) {
                    (Some(definition), _) => (name, *definition),
                    (None, Some(column)) => return Ok(Expr::Column(column)),
                    (None, None) if let Some((_, definition)) = inherited() => (name, definition),
                    (None, None) => {
                        let table = table.as_ref().map_or_else(String::new, |it| format!("{it}."));
                        let cause = format!("there is no column or alias {table}{name}");
                        return Err(Error::Invalid(cause));
                    }
                }
            }
        };
        self.defining.push(name);
        let resolved = self.resolve(definition, depth + 1);
        self.defining.pop();
        resolved
    }

    fn call(&mut self, call: &'a Call, depth: usize) -> Result<Expr, Error> {
        let Call { name, parameters, arguments, over } = call;
        let mut all = |exprs: &'a [Expr]| -> Result<Vec<_>, Error> {
            exprs.iter().map(|expr| self.resolve(expr, depth)).collect()
        };
        let mut call = Call {
            name: name.clone(),
            parameters: all(parameters)?,
            arguments: all(arguments)?,
            over: None,
        };
        if let Some(Window { partition_by, order_by, frame }) = over {
            let partition_by = all(partition_by)?;
            let order_by =
                order_by.iter().map(|sort| Ok(sort.with_key(self.resolve(&sort.key, depth)?)));
            let order_by = order_by.collect::<Result<_, Error>>()?;
            call.over = Some(Window { partition_by, order_by, frame: frame.clone() });
        }
        Ok(Expr::Call(Box::new(call)))
    }
}
