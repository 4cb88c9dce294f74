//! Whole statements.

use super::{
    Cursor, Expr, Item, Literal, Parameters, Query, Select, Sort, Source, Table, TableName,
};
use crate::Error;
use crate::clickhouse::types::Type;

pub struct Statement {
    pub command: Command,
    /// The format of the reply.
    pub format: Option<String>,
    pub settings: Vec<(String, String)>,
}

pub enum Command {
    Query(Box<Query>),
    Describe(TableName),
    Exists(TableName),
    Insert(Insert),
    Create {
        table: TableName,
        if_not_exists: bool,
        columns: Vec<ColumnDefinition>,
        /// The sorting and partition keys.
        keys: Vec<Expr>,
    },
    Drop {
        table: TableName,
        if_exists: bool,
    },
    AddColumn {
        table: TableName,
        if_not_exists: bool,
        column: ColumnDefinition,
    },
}

pub struct Insert {
    pub table: TableName,
    pub columns: Vec<String>,
    pub source: InsertSource,
}

pub enum InsertSource {
    Query(Box<Query>),
    /// The data follows the statement, which ends at `start`.
    Data {
        format: String,
        start: usize,
    },
}

pub struct ColumnDefinition {
    pub name: String,
    pub ty: Type,
    pub comment: Option<String>,
}

/// These tune how ClickHouse stores rows, and change none.
const STORAGE_SETTINGS: [&str; 4] = [
    "index_granularity",
    "index_granularity_bytes",
    "allow_nullable_key",
    "non_replicated_deduplication_window",
];

impl Command {
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Query(_) | Self::Describe(_) | Self::Exists(_))
    }
}

impl Statement {
    pub fn parse(text: &[u8], parameters: Option<&Parameters>) -> Result<Self, Error> {
        let mut cursor = Cursor::new(text, parameters);
        let mut settings = Vec::new();
        let command = cursor.command(&mut settings)?;
        if let Command::Insert(Insert { source: InsertSource::Data { .. }, .. }) = command {
            return Ok(Self { command, format: None, settings });
        }
        settings.extend(cursor.settings()?);
        cursor.take(";");
        let format = if cursor.take("FORMAT") { Some(cursor.name()?) } else { None };
        settings.extend(cursor.settings()?);
        while cursor.take(";") {}
        if !cursor.is_done() {
            return Err(cursor.expected("the end of the statement"));
        }
        Ok(Self { command, format, settings })
    }

    pub fn into_query(self) -> Result<Box<Query>, Error> {
        match self.command {
            Command::Query(query) => Ok(query),
            _ => Err(Error::Invalid("the statement is not a query".into())),
        }
    }
}

impl Cursor<'_> {
    fn command(&mut self, settings: &mut Vec<(String, String)>) -> Result<Command, Error> {
        if ["SELECT", "WITH", "("].iter().any(|start| self.sees(start)) {
            Ok(Command::Query(Box::new(self.query()?)))
        } else if self.take("INSERT INTO") {
            self.insert(settings).map(Command::Insert)
        } else if self.take("CREATE TABLE") {
            self.create()
        } else if self.take("DROP TABLE") {
            let (if_exists, table) = (self.take("IF EXISTS"), self.table_name()?);
            self.take_any(&["SYNC", "NO DELAY"]);
            Ok(Command::Drop { table, if_exists })
        } else if self.take("ALTER TABLE") {
            let table = self.table_name()?;
            if !self.take("ADD COLUMN") {
                return Err(Error::unsupported("ALTER TABLE, other than ADD COLUMN,"));
            }
            let (if_not_exists, column) = (self.take("IF NOT EXISTS"), self.column_definition()?);
            self.refuse(&["AFTER", "FIRST"])?;
            Ok(Command::AddColumn { table, if_not_exists, column })
        } else if self.take_any(&["DESCRIBE TABLE", "DESCRIBE", "DESC TABLE", "DESC"]).is_some() {
            self.table_name().map(Command::Describe)
        } else if self.take_any(&["EXISTS TABLE", "EXISTS"]).is_some() {
            self.table_name().map(Command::Exists)
        } else if self.take("SHOW DATABASES") {
            self.show("databases", Vec::new())
        } else if self.take("SHOW TABLES") {
            let named = self.take_any(&["FROM", "IN"]).map(|_| self.name()).transpose()?;
            let database = named.map_or(Expr::call("currentDatabase", []), Expr::text);
            let column = Expr::Name(None, "database".into());
            self.show("tables", vec![Expr::call("equals", [column, database])])
        } else {
            let Some(first) = self.word() else { return Err(self.expected("a statement")) };
            let known = [
                "ATTACH", "CREATE", "DELETE", "DETACH", "DROP", "EXPLAIN", "GRANT", "KILL",
                "OPTIMIZE", "RENAME", "SET", "SHOW", "SYSTEM", "TRUNCATE", "UPDATE", "USE",
            ];
            if !known.iter().any(|word| word.eq_ignore_ascii_case(first)) {
                return Err(Error::Syntax(format!("no statement starts with {first}")));
            }
            let second = self.word().unwrap_or_default();
            Err(Error::unsupported(format!("the statement {first} {second}")))
        }
    }

    /// The names in a system table.
    fn show(&mut self, table: &str, mut filters: Vec<Expr>) -> Result<Command, Error> {
        let name = Expr::Name(None, "name".into());
        if self.take("LIKE") {
            filters.push(Expr::call("like", [name.clone(), Expr::text(self.string()?)]));
        }
        let table = TableName { database: Some("system".into()), name: table.into() };
        let first = Select {
            items: vec![Item::Expr(name.clone())],
            from: Some(Table { source: Source::Named(table), alias: None }),
            filters,
            order_by: vec![Sort { key: name, descending: false, nulls_first: false }],
            ..Select::default()
        };
        Ok(Command::Query(Box::new(Query { first, unions: Vec::new() })))
    }

    fn settings(&mut self) -> Result<Vec<(String, String)>, Error> {
        if !self.take("SETTINGS") {
            return Ok(Vec::new());
        }
        self.list(|cursor| {
            let name = cursor.name()?;
            cursor.expect("=")?;
            let value = match cursor.literal()? {
                Some(Literal::Text(text)) => text,
                Some(other) => other.to_string(),
                None => return Err(cursor.expected("a constant")),
            };
            Ok((name, value))
        })
    }

    fn insert(&mut self, settings: &mut Vec<(String, String)>) -> Result<Insert, Error> {
        self.refuse(&["FUNCTION", "TABLE FUNCTION"])?;
        self.take("TABLE");
        let table = self.table_name()?;
        let named = !self.take("( * )") && self.take("(");
        let columns = if named { self.list_until(")", Self::name)? } else { Vec::new() };
        self.refuse(&["FROM INFILE"])?;
        settings.extend(self.settings()?);
        let source = if self.take("VALUES") {
            InsertSource::Data { format: "Values".into(), start: self.position() }
        } else if self.take("FORMAT") {
            InsertSource::Data { format: self.name()?, start: self.position() }
        } else {
            InsertSource::Query(Box::new(self.query()?))
        };
        Ok(Insert { table, columns, source })
    }

    fn create(&mut self) -> Result<Command, Error> {
        let (if_not_exists, table) = (self.take("IF NOT EXISTS"), self.table_name()?);
        self.refuse(&["ON CLUSTER"])?;
        let mut columns = Vec::new();
        if !self.sees("AS") {
            self.expect("(")?;
            columns = self.list_until(")", Self::column_definition)?;
        }
        if self.take("ENGINE") {
            self.take("=");
            let engine = self.name()?;
            if !["MergeTree", "Memory", "Log", "TinyLog", "StripeLog"].contains(&&*engine) {
                return Err(Error::Unsupported(format!(
                    "the engine {engine} is not supported: tables keep their rows as inserted, \
                     as MergeTree does"
                )));
            }
            self.take("( )");
        }
        let mut keys = Vec::new();
        while self.take_any(&["ORDER BY", "PARTITION BY", "PRIMARY KEY"]).is_some() {
            keys.push(self.binding(0)?);
        }
        self.refuse(&["TTL", "SAMPLE BY"])?;
        let settings = self.settings()?;
        if let Some((name, _)) = settings.iter().find(|s| !STORAGE_SETTINGS.contains(&&*s.0)) {
            return Err(Error::unsupported(format!("the table setting {name}")));
        }
        if self.sees("AS") {
            return Err(Error::unsupported("CREATE TABLE AS"));
        }
        Ok(Command::Create { table, if_not_exists, columns, keys })
    }

    fn column_definition(&mut self) -> Result<ColumnDefinition, Error> {
        self.refuse(&["CONSTRAINT", "PROJECTION", "INDEX"])?;
        let (name, mut ty) = (self.name()?, Type::read(self)?);
        ty.nullable |= self.take_any(&["NULL", "NOT NULL"]) == Some("NULL");
        self.refuse(&["DEFAULT", "MATERIALIZED", "ALIAS", "EPHEMERAL"])?;
        let comment = if self.take("COMMENT") { Some(self.string()?) } else { None };
        // The engine picks its own compression.
        if self.take("CODEC (") {
            self.list_until(")", Self::expression)?;
        }
        self.refuse(&["TTL"])?;
        Ok(ColumnDefinition { name, ty, comment })
    }
}
