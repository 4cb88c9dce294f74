//! The part of ClickHouse's grammar that is honoured. Whatever has no place in this tree is an
//! error, so no clause can be dropped on the way to the plan.

mod call;
mod cursor;
mod expression;
mod naming;
mod query;
mod statement;

pub use cursor::{Cursor, Parameters, unescape};
pub use statement::{ColumnDefinition, Command, Insert, InsertSource, Statement};

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

/// As in ClickHouse, every operator is a call: `a + b` is `plus(a, b)`.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Literal),
    Name(Option<Box<TableName>>, String),
    /// What a name becomes once it is resolved: a position among the columns of `FROM`.
    Column(usize),
    Call(Box<Call>),
    Alias(Box<Expr>, String),
    Subquery(Box<Query>),
}

/// The names of the calls that `(a, b)` and `[a, b]` stand for.
pub const TUPLE: &str = "()";
pub const ARRAY: &str = "[]";

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    /// The first list of `quantile(0.99)(x)`.
    pub parameters: Vec<Expr>,
    pub arguments: Vec<Expr>,
    pub over: Option<Window>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Sort<Expr>>,
    /// In standard SQL, with both bounds.
    pub frame: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sort<T> {
    pub key: T,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub first: Select,
    pub unions: Vec<Union>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Union {
    pub distinct: bool,
    pub select: Select,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    pub with: Vec<With>,
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<Table>,
    pub joins: Vec<Join>,
    /// `PREWHERE` and `WHERE`.
    pub filters: Vec<Expr>,
    pub group_by: Vec<Expr>,
    pub group_by_all: bool,
    pub having: Option<Expr>,
    pub order_by: Vec<Sort<Expr>>,
    pub limit_by: Option<(Limit, Vec<Expr>)>,
    pub limit: Limit,
}

#[derive(Clone, Debug, PartialEq)]
pub enum With {
    Table(String, Box<Query>),
    Value(String, Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Expr(Expr),
    Star { table: Option<TableName>, except: Vec<String> },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limit {
    pub count: Option<Expr>,
    pub offset: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub source: Source,
    pub alias: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Named(TableName),
    Query(Box<Query>),
    Numbers(Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub table: Table,
    pub keeps_left: bool,
    pub keeps_right: bool,
    pub on: Option<Expr>,
    pub using: Vec<String>,
}

impl Expr {
    pub fn call(name: impl Into<String>, arguments: impl Into<Vec<Self>>) -> Self {
        let (name, arguments) = (name.into(), arguments.into());
        Self::Call(Box::new(Call { name, parameters: Vec::new(), arguments, over: None }))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Literal(Literal::Text(text.into()))
    }

    /// The expressions directly inside, apart from those of a subquery.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Alias(inner, _) => vec![inner],
            Self::Call(call) => {
                let window = call.over.iter().flat_map(|over| {
                    over.partition_by.iter().chain(over.order_by.iter().map(|sort| &sort.key))
                });
                call.parameters.iter().chain(&call.arguments).chain(window).collect()
            }
            Self::Literal(_) | Self::Name(..) | Self::Column(_) | Self::Subquery(_) => Vec::new(),
        }
    }
}

impl<T> Sort<T> {
    pub fn with_key<U>(&self, key: U) -> Sort<U> {
        Sort { key, descending: self.descending, nulls_first: self.nulls_first }
    }
}
