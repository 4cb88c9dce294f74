//! Finds indices by name, and changes their mappings.

use std::sync::Arc;

use panewise_engine::{Engine, TableDefinition};
use panewise_model::Span;
use parking_lot::{Mutex, RwLock};

use crate::error::{Error, Result};
use crate::mapping::{Declaration, Index, definition_of, fits};
use crate::object::{Object, strings_of};

const MOST_NAME_BYTES: usize = 255;

type Indices = Arc<[Arc<Index>]>;

pub struct Catalog {
    engine: Arc<Engine>,
    /// With the engine's version of them.
    known: Mutex<(Option<u64>, Indices)>,
    /// Shared while documents are stored by a mapping, and exclusive while one changes.
    pub mappings: RwLock<()>,
    /// Held from looking documents up until they are replaced.
    pub documents: Mutex<()>,
}

/// Which indices a request names.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// Names and patterns between commas. Empty for all.
    pub patterns: &'a str,
    /// Whether a name may be that of no index.
    pub may_be_missing: bool,
    /// Whether a pattern, or all of them together, may fit no index.
    pub may_be_empty: bool,
}

impl<'a> Target<'a> {
    pub fn new(patterns: &'a str) -> Self {
        Self { patterns, may_be_missing: false, may_be_empty: true }
    }

    /// With those of its options that are among a request's parameters, or in a header of `_msearch`.
    pub fn with(self, options: Object<'_>) -> Result<Self> {
        // Every index is open, so a wildcard that leaves those out would fit none.
        options.read("expand_wildcards", |json| {
            let mut states = strings_of(json)?.into_iter().flat_map(|list| list.split(','));
            states.any(|state| matches!(state, "open" | "all")).then_some(())
        })?;
        Ok(Self {
            patterns: self.patterns,
            may_be_missing: options.flag("ignore_unavailable")?.unwrap_or(self.may_be_missing),
            may_be_empty: options.flag("allow_no_indices")?.unwrap_or(self.may_be_empty),
        })
    }

    pub fn among(self, all: &[Arc<Index>]) -> Result<Vec<Arc<Index>>> {
        let mut found: Vec<Arc<Index>> = Vec::new();
        for pattern in self.patterns.split(',') {
            let pattern = if pattern == "_all" || self.patterns.is_empty() { "*" } else { pattern };
            if let Some(excluded) = pattern.strip_prefix('-') {
                found.retain(|index| !fits(excluded, &index.name));
                continue;
            }
            let before = found.len();
            found.extend(all.iter().filter(|index| fits(pattern, &index.name)).cloned());
            let is_optional =
                if pattern.contains('*') { self.may_be_empty } else { self.may_be_missing };
            if found.len() == before && !is_optional {
                return Err(Error::no_index(pattern));
            }
        }
        if found.is_empty() && !self.may_be_empty {
            return Err(Error::no_index(self.patterns));
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        found.dedup_by(|a, b| a.name == b.name);
        Ok(found)
    }
}

impl Catalog {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            known: Mutex::default(),
            mappings: RwLock::default(),
            documents: Mutex::default(),
        }
    }

    fn all(&self) -> Indices {
        let (known, version) = (&mut *self.known.lock(), Some(self.engine.catalog_version()));
        if known.0 != version {
            let index = |(name, table): (String, TableDefinition)| {
                let same = known.1.iter().find(|index| index.name == name && index.table == table);
                same.cloned().unwrap_or_else(|| Arc::new(Index::new(&name, table)))
            };
            *known = (version, self.engine.tables().into_iter().map(index).collect());
        }
        Arc::clone(&known.1)
    }

    pub fn get(&self, name: &str) -> Option<Arc<Index>> {
        self.all().iter().find(|index| index.name == name).cloned()
    }

    pub fn resolve(&self, target: Target<'_>) -> Result<Vec<Arc<Index>>> {
        target.among(&self.all()).or_else(|_| {
            // An empty index is away for a moment when it is defined anew.
            let _settled = self.mappings.read();
            target.among(&self.all())
        })
    }

    /// Whether none of them has had its mapping changed.
    pub fn are_current(&self, indices: &[Arc<Index>]) -> bool {
        let all = self.all();
        indices
            .iter()
            .all(|index| index.is_absent() || all.iter().any(|known| Arc::ptr_eq(known, index)))
    }

    /// An index without documents can still get another time column, or other types.
    pub fn is_blank(&self, index: &Index) -> bool {
        let is_empty = || {
            self.engine
                .read_tables(&[], &[(&index.name, Span::ALL)])
                .is_ok_and(|read| read.scans.iter().all(|scan| scan.parts.is_empty()))
        };
        index.has_documents() && is_empty()
    }

    /// Takes a table that only adds columns to that of `index`, unless that is blank.
    /// The caller holds [`Self::mappings`] exclusively.
    pub fn define(&self, name: &str, index: Option<&Index>, table: TableDefinition) -> Result<()> {
        table.check().map_err(Error::mapping)?;
        let Some(Index { table: old, .. }) = index else {
            check_name(name)?;
            return Ok(self.engine.create_table(name, table)?);
        };
        let (kept, added) = table.schema.fields().split_at(old.schema.fields().len());
        if (kept, table.time_column, table.schema.metadata())
            != (&old.schema.fields()[..], old.time_column, old.schema.metadata())
        {
            self.engine.drop_table(name)?;
            return Ok(self.engine.create_table(name, table)?);
        }
        added.iter().try_for_each(|column| Ok(self.engine.add_column(name, (**column).clone())?))
    }

    pub fn create(&self, name: &str, declaration: Declaration) -> Result<()> {
        let _exclusive = self.mappings.write();
        declaration.check()?;
        self.define(name, None, declaration.table())
    }

    pub fn extend(&self, name: &str, more: &Declaration) -> Result<()> {
        let _exclusive = self.mappings.write();
        let index = self.get(name).ok_or_else(|| Error::no_index(name))?;
        let (mut declaration, is_blank) = (Declaration::of(&index.table), self.is_blank(&index));
        let refuse = |what: &str| {
            Err(Error::argument(format!("[{what}] cannot be changed once [{name}] has documents")))
        };
        for (key, value) in &more.options {
            if declaration.options.insert(key.clone(), value.clone()).as_ref() != Some(value)
                && !is_blank
            {
                return refuse(key);
            }
        }
        for column in &more.columns {
            match index.position(column.name()).map(|position| &mut declaration.columns[position]) {
                None => declaration.columns.push(column.clone()),
                Some(known) if is_blank => *known = column.clone(),
                Some(known) if definition_of(known) == definition_of(column) => {}
                Some(_) => return refuse(column.name()),
            }
        }
        declaration.check()?;
        self.define(
            name,
            Some(&index),
            if is_blank { declaration.table() } else { declaration.widening(&index.table) },
        )
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let _exclusive = self.mappings.write();
        Ok(self.engine.drop_table(name)?)
    }
}

fn check_name(name: &str) -> Result<()> {
    let problem = match name {
        _ if name.is_empty() || name.len() > MOST_NAME_BYTES => "must have from 1 to 255 bytes",
        _ if name.chars().any(char::is_uppercase) => "must be lowercase",
        _ if name.starts_with(['_', '-', '+']) || matches!(name, "." | "..") => {
            "must not start with '_', '-', or '+', or be only dots"
        }
        _ if name.contains(|c: char| c.is_control() || " \"*\\<|,>/?#:".contains(c)) => {
            "must not contain a space or any of \"*\\<|,>/?#:"
        }
        _ => return Ok(()),
    };
    Err(Error::new(
        400,
        "invalid_index_name_exception",
        format!("Invalid index name [{name}], {problem}"),
    ))
}
