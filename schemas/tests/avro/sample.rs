//! Makes random values of any type by answering its `Deserialize`, and notes the shape that it asks for.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use crate::shape::Shape;

pub fn sample<T: DeserializeOwned>(seed: u64, shape: &mut Shape) -> T {
    let random = &mut fastrand::Rng::with_seed(seed);
    T::deserialize(Sampler { random, shape }).expect("an event can only hold what Avro can")
}

struct Sampler<'a> {
    random: &'a mut fastrand::Rng,
    shape: &'a mut Shape,
}

impl<'a> Sampler<'a> {
    /// Notes the shape, keeping what earlier samples found inside it.
    fn note(&mut self, kind: &'static str, name: &'static str, labels: &'static [&'static str]) {
        (self.shape.kind, self.shape.name, self.shape.labels) = (kind, name, labels);
        self.shape.parts.resize_with(labels.len().max(1), Shape::default);
    }

    fn part(&mut self, index: usize) -> Sampler<'_> {
        Sampler { random: self.random, shape: &mut self.shape.parts[index] }
    }

    fn items(mut self, kind: &'static str) -> Items<'a> {
        self.note(kind, "", &[]);
        Items { left: self.random.usize(0..3), of: self }
    }
}

fn text(random: &mut fastrand::Rng) -> String {
    (0..random.usize(0..6)).filter_map(|_| random.choice(['a', 'Z', '7', ' ', '\0', 'é', '🦀'])).collect()
}

macro_rules! primitives {
    ($($method:ident $visit:ident $kind:literal $make:expr;)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.shape.kind = $kind;
            let make: fn(&mut fastrand::Rng) -> _ = $make;
            visitor.$visit(make(self.random))
        }
    )+};
}

impl<'de> Deserializer<'de> for Sampler<'_> {
    type Error = Error;

    primitives! {
        deserialize_bool visit_bool "boolean" |random| random.bool();
        deserialize_u8 visit_u8 "int" |random| random.u8(..);
        deserialize_u16 visit_u16 "int" |random| random.u16(..);
        deserialize_i32 visit_i32 "int" |random| random.i32(..);
        deserialize_u32 visit_u32 "long" |random| random.u32(..);
        deserialize_i64 visit_i64 "long" |random| random.i64(-(1 << 42)..1 << 42);
        deserialize_u64 visit_u64 "u64" |random| random.u64(..);
        deserialize_f32 visit_f32 "float" |random| f32::from(random.i16(..)) / 8.0;
        deserialize_f64 visit_f64 "double" |random| f64::from(random.i32(..)) / 8.0;
        deserialize_str visit_string "string" text;
        deserialize_string visit_string "string" text;
        deserialize_bytes visit_byte_buf "bytes" |random| text(random).into_bytes();
        deserialize_byte_buf visit_byte_buf "bytes" |random| text(random).into_bytes();
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        self.note("option", "", &[]);
        if self.random.u8(..4) == 0 { visitor.visit_none() } else { visitor.visit_some(self.part(0)) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.items("array"))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.items("map"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note("record", name, fields);
        visitor.visit_seq(Items { left: fields.len(), of: self })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note("enum", name, variants);
        visitor.visit_enum(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        Err(de::Error::invalid_type(de::Unexpected::Other("a type that the sampler lacks"), &visitor))
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        i8 i16 char unit unit_struct newtype_struct tuple tuple_struct identifier ignored_any
    }
}

/// The items of an array or map, or the fields of a record.
struct Items<'a> {
    of: Sampler<'a>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let index = self.of.shape.labels.len().saturating_sub(self.left);
        self.left -= 1;
        seed.deserialize(self.of.part(index)).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(StrDeserializer::new(&text(self.of.random))).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self.of.part(0))
    }
}

impl<'de, 'a> de::EnumAccess<'de> for Sampler<'a> {
    type Error = Error;
    type Variant = Sampler<'a>;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Sampler<'a>), Error> {
        let index = self.random.u32(..self.shape.labels.len() as u32) as usize;
        let variant = seed.deserialize(StrDeserializer::new(self.shape.labels[index]))?;
        Ok((variant, Sampler { random: self.random, shape: &mut self.shape.parts[index] }))
    }
}

impl<'de> de::VariantAccess<'de> for Sampler<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_any(visitor)
    }
}
