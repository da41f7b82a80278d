//! Streamed JSON: objects and arrays that are visited as they arrive, and values read as loosely as runners
//! write them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use flakeline_core::Text;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::error::Cause;
use crate::text::{append, decimal, millis};

/// The reader of one object. Keys may come in any order.
pub trait Fields {
    /// Takes the value of `key` from `map`, or returns false to have it skipped.
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error>;

    /// Called at each end of an object, so that one reader can serve a whole array.
    fn end(&mut self) {}
}

/// An object for `Fields` to read.
pub struct Object<'a, F>(pub &'a mut F);

impl<'de, F: Fields> DeserializeSeed<'de> for Object<'_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de, F: Fields> de::Visitor<'de> for Object<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<Text>()? {
            if !self.0.field(&key, &mut map)? {
                map.next_value::<IgnoredAny>()?;
            }
        }
        self.0.end();
        Ok(())
    }
}

/// What takes the items of an array, one at a time.
trait Items {
    /// False at the end of the array.
    fn item<'de, S: SeqAccess<'de>>(&mut self, items: &mut S) -> Result<bool, S::Error>;
}

impl<F: Fields> Items for Object<'_, F> {
    fn item<'de, S: SeqAccess<'de>>(&mut self, items: &mut S) -> Result<bool, S::Error> {
        Ok(items.next_element_seed(Object(&mut *self.0))?.is_some())
    }
}

impl<T: DeserializeOwned, F: FnMut(T)> Items for (F, PhantomData<T>) {
    fn item<'de, S: SeqAccess<'de>>(&mut self, items: &mut S) -> Result<bool, S::Error> {
        Ok(items.next_element()?.map(&mut self.0).is_some())
    }
}

struct Array<I>(I);

impl<'de, I: Items> DeserializeSeed<'de> for Array<I> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de, I: Items> de::Visitor<'de> for Array<I> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<(), S::Error> {
        while self.0.item(&mut items)? {}
        Ok(())
    }
}

/// Hands each item of the array that comes next in `map` to `take`.
pub fn each<'de, M: MapAccess<'de>, T: DeserializeOwned>(
    map: &mut M,
    take: impl FnMut(T),
) -> Result<(), M::Error> {
    map.next_value_seed(Array((take, PhantomData)))
}

/// Has `fields` read each object of the array that comes next in `map`.
pub fn each_object<'de, M: MapAccess<'de>>(map: &mut M, fields: &mut impl Fields) -> Result<(), M::Error> {
    map.next_value_seed(Array(Object(fields)))
}

/// For a list that may be `null`.
pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A string, `null`, or an array of lines. JavaScript writes half a surrogate pair where it cuts text short,
/// which only JSON's byte strings allow.
#[derive(Debug, Default)]
pub struct Str(pub String);

impl Deref for Str {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Str {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Str, D::Error> {
        from.deserialize_option(Str::default())
    }
}

impl<'de> de::Visitor<'de> for Str {
    type Value = Str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_none<E>(self) -> Result<Str, E> {
        Ok(self)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Str, D::Error> {
        from.deserialize_bytes(self)
    }

    fn visit_bytes<E>(mut self, bytes: &[u8]) -> Result<Str, E> {
        append(&mut self.0, &String::from_utf8_lossy(bytes));
        Ok(self)
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut lines: S) -> Result<Str, S::Error> {
        while let Some(line) = lines.next_element::<Str>()? {
            if !self.is_empty() {
                self.0.push('\n');
            }
            append(&mut self.0, &line);
        }
        Ok(self)
    }
}

/// Whatever JavaScript threw, as text: mostly a string, sometimes the error object.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub struct Thrown(pub String);

impl From<Box<RawValue>> for Thrown {
    fn from(raw: Box<RawValue>) -> Thrown {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Error {
            stack: Str,
            message: Str,
        }
        let of_object = |error: Error| if error.stack.is_empty() { error.message } else { error.stack };
        let text =
            serde_json::from_str(raw.get()).or_else(|_| serde_json::from_str(raw.get()).map(of_object));
        Thrown(text.map_or_else(|_| raw.get().into(), |text: Str| text.0))
    }
}

/// A number, which Protocol Buffers and some reporters put in quotes. Anything else is zero.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "serde_json::Value")]
pub struct Number(pub f64);

impl From<serde_json::Value> for Number {
    fn from(value: serde_json::Value) -> Number {
        Number(value.as_f64().or_else(|| value.as_str().map(decimal)).unwrap_or_default())
    }
}

impl Number {
    pub fn millis(self) -> u32 {
        millis(self.0)
    }

    pub fn count(self) -> usize {
        self.0 as u32 as usize
    }

    /// Zero is no line.
    pub fn line(self) -> Option<u32> {
        Some(self.0 as u32).filter(|line| *line > 0)
    }
}

impl Fields for Vec<Text> {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, _: &mut M) -> Result<bool, M::Error> {
        self.push(key.into());
        Ok(false)
    }
}

/// The keys of the object that `text` begins with, and whether `text` ended before it did.
pub fn first_keys(text: &str) -> (Vec<Text>, bool) {
    let mut keys = Vec::new();
    let outcome = Object(&mut keys).deserialize(&mut serde_json::Deserializer::from_str(text));
    (keys, outcome.is_err_and(|error| error.is_eof()))
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Cause {
        let place = format!("at line {}, column {}", error.line(), error.column());
        match error.classify() {
            Category::Io => Cause::Io(error.into()),
            Category::Eof => Cause::Truncated(format!("{place}, in the middle of its JSON")),
            Category::Syntax => Cause::Malformed(format!("JSON: {error}")),
            // The library's message quotes the value, which may be long or secret.
            Category::Data => Cause::Malformed(format!("JSON {place}: a value is not of the kind expected")),
        }
    }
}
