//! Reads text by the type that its key has. A variable is always text, so `007` stays `007` for a token and is
//! 7 for a count, and `a,b` is a list only where a list is wanted.

use config::{ConfigError, Value, ValueKind};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::Error;

pub fn deserialize<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(Typed(value)).map_err(|error| {
        let problem = error.inner().to_string().replace("unknown field", "unknown key");
        Error::at(&error.path().to_string(), problem)
    })
}

struct Typed(Value);

impl IntoDeserializer<'_, ConfigError> for Typed {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// `a, b`, or JSON's `["a", "b"]` when an item holds a comma.
fn items(list: &str) -> Vec<String> {
    serde_json::from_str(list).unwrap_or_else(|_| {
        list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    })
}

/// Only text is converted: `config` alone would round `days = 1.5` and read `days = true` as 1.
macro_rules! parse_text {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
            match &self.0.kind {
                ValueKind::String(text) => Value::new(None, text.trim()).$method(visitor),
                // Helm writes every number so.
                ValueKind::Float(whole) if whole.fract() == 0.0 => visitor.visit_i64(*whole as i64),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Typed {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0.kind {
            ValueKind::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Typed))),
            ValueKind::Table(table) => {
                let mut entries: Vec<_> = table.into_iter().map(|(key, value)| (key, Typed(value))).collect();
                entries.sort_by(|a, b| a.0.cmp(&b.0));
                visitor.visit_map(MapDeserializer::new(entries.into_iter()))
            }
            _ => self.0.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match &self.0.kind {
            ValueKind::String(list) => Typed(Value::new(None, items(list))).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0.kind {
            ValueKind::Table(_) => self.deserialize_any(visitor),
            // Serde's own message would quote the value, which may be a secret under the wrong key.
            _ => Err(ConfigError::custom("expected a section with keys of its own")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        visitor.visit_enum(self.0.into_string()?.into_deserializer())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.0.deserialize_string(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_string(visitor)
    }

    parse_text! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}
