//! Reads the objects of a request strictly: a key that nothing reads is an error.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// Of a sort, an order, or a grouping by several fields.
pub const MOST_CRITERIA: usize = 100;

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub name: &'a str,
    members: &'a Map<String, Value>,
}

pub fn members<'a>(name: &str, json: &'a Value) -> Result<&'a Map<String, Value>> {
    json.as_object().ok_or_else(|| Error::parsing(format!("[{name}] must be an object")))
}

/// The member of an object that has just one, as a query does.
pub fn only_member<'a>(name: &str, json: &'a Value) -> Result<(&'a str, &'a Value)> {
    let members = members(name, json)?;
    match members.iter().next() {
        Some((key, value)) if members.len() == 1 => Ok((key, value)),
        _ => {
            let keys = Vec::from_iter(members.keys().map(String::as_str)).join(", ");
            Err(Error::parsing(format!("[{name}] must have exactly one key, but has [{keys}]")))
        }
    }
}

/// The items of an array, or the value as the only item.
pub fn items(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

/// Elasticsearch takes any scalar for any other whose text fits.
pub fn text_of(json: &Value) -> Option<Cow<'_, str>> {
    match json {
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Number(_) | Value::Bool(_) => Some(Cow::Owned(json.to_string())),
        _ => None,
    }
}

/// One string, or an array of nothing else.
pub fn strings_of(json: &Value) -> Option<Vec<&str>> {
    items(json).iter().map(Value::as_str).collect()
}

pub fn number_of(json: &Value) -> Option<f64> {
    json.as_f64().or_else(|| json.as_str()?.parse().ok()).filter(|number| !number.is_nan())
}

impl<'a> Object<'a> {
    /// For one whose keys are checked elsewhere.
    pub fn unchecked(name: &'a str, json: &'a Value) -> Result<Self> {
        Ok(Self { name, members: members(name, json)? })
    }

    /// `keys` lists those that it may have, between spaces.
    pub fn of(name: &'a str, json: &'a Value, keys: &str) -> Result<Self> {
        let members = members(name, json)?;
        match members.keys().find(|key| keys.split_whitespace().all(|known| known != *key)) {
            Some(key) => {
                Err(Error::content(format!("[{name}] unknown or unsupported field [{key}]")))
            }
            None => Ok(Self { name, members }),
        }
    }

    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.members.get(key).filter(|value| !value.is_null())
    }

    pub fn has(self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    pub fn required(self, key: &str) -> Result<&'a Value> {
        self.get(key).ok_or_else(|| self.lacks(key))
    }

    pub fn lacks(self, key: &str) -> Error {
        Error::argument(format!("Required [{key}] in [{}]", self.name))
    }

    pub fn invalid(self, key: &str) -> Error {
        let value = self.members.get(key).unwrap_or(&Value::Null);
        Error::content(format!("[{}] failed to parse field [{key}]: {value}", self.name))
    }

    pub fn read<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(|value| read(value).ok_or_else(|| self.invalid(key))).transpose()
    }

    pub fn text(self, key: &str) -> Result<Option<&'a str>> {
        self.read(key, Value::as_str)
    }

    pub fn required_text(self, key: &str) -> Result<&'a str> {
        self.text(key)?.ok_or_else(|| self.lacks(key))
    }

    /// Its [`items`], of which an absent key has none.
    pub fn list(self, key: &str) -> &'a [Value] {
        self.get(key).map_or(&[][..], items)
    }

    /// A [`Self::list`] of which each item adds work for every document or group.
    pub fn short_list(self, key: &str, most: usize) -> Result<&'a [Value]> {
        let too_long =
            || Error::argument(format!("[{key}] has at most {most} items in [{}]", self.name));
        Some(self.list(key)).filter(|list| list.len() <= most).ok_or_else(too_long)
    }

    /// The members of an object whose keys the request chooses.
    pub fn named(self, key: &str) -> Result<Option<&'a Map<String, Value>>> {
        self.get(key).map(|json| members(key, json)).transpose()
    }

    pub fn number(self, key: &str) -> Result<Option<f64>> {
        self.read(key, number_of)
    }

    pub fn integer(self, key: &str) -> Result<Option<i64>> {
        self.read(key, |json| Some(number_of(json).filter(|number| number.fract() == 0.0)? as i64))
    }

    /// A whole number that is at least `least`.
    pub fn count(self, key: &str, least: usize) -> Result<Option<usize>> {
        let fits = |count| usize::try_from(count).ok().filter(|count| *count >= least);
        let too_small =
            || Error::argument(format!("[{key}] must be at least {least} in [{}]", self.name));
        self.integer(key)?.map(|count| fits(count).ok_or_else(too_small)).transpose()
    }

    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        self.read(key, |json| text_of(json)?.parse().ok())
    }

    /// One of the `words`, in any case.
    pub fn word(self, key: &str, words: &[&'static str]) -> Result<Option<&'static str>> {
        self.read(key, |json| {
            let text = text_of(json)?;
            words.iter().copied().find(|word| word.eq_ignore_ascii_case(&text))
        })
    }
}
