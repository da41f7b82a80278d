//! Avro's single-object encoding: a marker, the fingerprint of the writer's schema, then the datum.

use apache_avro::Schema;
use apache_avro::rabin::Rabin;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The log carries nothing larger, so a length past this is damage and is never allocated.
pub const MAX_EVENT_BYTES: usize = 8 << 20;

const MARKER: [u8; 2] = [0xC3, 0x01];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("not an Avro single-object encoding")]
    NotAvro,
    #[error("unknown schema version {0:016x}; a newer Flakeline may have written it")]
    UnknownSchema(u64),
    #[error("damaged Avro: {0}")]
    Damaged(String),
}

/// Writes one event's current schema, and reads that or any earlier one.
pub struct Codec {
    writer: GenericDatumWriter<'static>,
    /// By fingerprint, the current schema first.
    readers: Vec<(u64, GenericDatumReader<'static>)>,
}

impl Codec {
    /// Takes the schemas newest first, and keeps them for the life of the process.
    pub(crate) fn new(versions: &[&str]) -> Codec {
        const VALID: &str = "the schemas are compiled in, and tested";
        apache_avro::util::max_allocation_bytes(MAX_EVENT_BYTES);
        let schemas = versions.iter().map(|json| Schema::parse_str(json).expect(VALID));
        let schemas: &'static [Schema] = schemas.collect::<Vec<_>>().leak();
        let reader_of = |schema: &'static Schema| {
            let fingerprint = schema.fingerprint::<Rabin>().bytes.try_into().expect("a CRC-64 has 8 bytes");
            let reader = GenericDatumReader::builder(schema).human_readable(false).build().expect(VALID);
            (u64::from_le_bytes(fingerprint), reader)
        };
        Codec {
            writer: GenericDatumWriter::builder(&schemas[0]).human_readable(false).build().expect(VALID),
            readers: schemas.iter().map(reader_of).collect(),
        }
    }

    pub(crate) fn encode(&self, event: &impl Serialize, size_hint: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(size_hint);
        bytes.extend(MARKER);
        bytes.extend(self.readers[0].0.to_le_bytes());
        if let Err(error) = self.writer.write_ser(&mut bytes, event) {
            panic!("an event differs from its schema; see `cargo test -p flakeline-schemas`: {error}");
        }
        bytes
    }

    pub(crate) fn decode<E: DeserializeOwned>(&self, bytes: &[u8]) -> Result<E, DecodeError> {
        let framed = bytes.strip_prefix(&MARKER).and_then(<[u8]>::split_first_chunk);
        let (&fingerprint, mut datum) = framed.ok_or(DecodeError::NotAvro)?;
        let fingerprint = u64::from_le_bytes(fingerprint);
        let known = self.readers.iter().find(|(known, _)| *known == fingerprint);
        let (_, reader) = known.ok_or(DecodeError::UnknownSchema(fingerprint))?;
        let event = reader.read_deser(&mut datum).map_err(|error| DecodeError::Damaged(error.to_string()))?;
        match datum.len() {
            0 => Ok(event),
            extra => Err(DecodeError::Damaged(format!("{extra} bytes follow the event"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    const FIRST: &str = r#"{"type": "record", "name": "Note", "fields": [
        {"name": "dropped", "type": "long"}, {"name": "text", "type": "string"}]}"#;
    const SECOND: &str = r#"{"type": "record", "name": "Note", "fields": [
        {"name": "text", "type": "string"}, {"name": "added", "type": "boolean"}]}"#;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename = "Note")]
    struct First {
        dropped: i64,
        text: String,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename = "Note")]
    struct Second {
        text: String,
        #[serde(default)]
        added: bool,
    }

    fn second() -> Vec<u8> {
        Codec::new(&[SECOND, FIRST]).encode(&Second { text: "hi".into(), added: true }, 0)
    }

    #[test]
    fn the_frame_holds_the_fingerprint_that_the_specification_gives() {
        let fingerprint = 8_247_732_601_305_521_295_u64.to_le_bytes();
        let expected = [&MARKER[..], &fingerprint, &[2]].concat();
        assert_eq!(Codec::new(&[r#""int""#]).encode(&1_i32, 0), expected);
    }

    #[test]
    fn an_earlier_writer_is_read_through_its_own_schema() {
        let old = Codec::new(&[FIRST]).encode(&First { dropped: 7, text: "hi".into() }, 0);
        assert_eq!(Codec::new(&[SECOND, FIRST]).decode(&old), Ok(Second { text: "hi".into(), added: false }));
    }

    #[test]
    fn a_later_writer_is_told_apart_from_garbage() {
        let codec = Codec::new(&[FIRST]);
        assert!(matches!(codec.decode::<First>(&second()), Err(DecodeError::UnknownSchema(_))));
        for garbage in [&b""[..], b"{\"text\": \"some JSON\"}", &MARKER] {
            assert_eq!(codec.decode::<First>(garbage), Err(DecodeError::NotAvro));
        }
    }

    #[test]
    fn a_length_past_the_limit_is_not_allocated() {
        let mut bytes = second();
        bytes.splice(10..11, [0x80, 0x80, 0x80, 0x40]);
        let error = Codec::new(&[SECOND]).decode::<Second>(&bytes).unwrap_err().to_string();
        assert!(error.contains(&MAX_EVENT_BYTES.to_string()), "{error}");
    }

    #[test]
    fn bytes_after_the_event_are_damage() {
        let decoded = Codec::new(&[SECOND]).decode::<Second>(&[second(), vec![0]].concat());
        assert!(matches!(decoded, Err(DecodeError::Damaged(_))));
    }
}
