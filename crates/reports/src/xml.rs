//! A cursor over streamed XML, for readers that descend element by element.
//!
//! After [`Xml::child`] enters an element, the reader must leave it: by calling `child` until it returns
//! false, or with `text`, `skip` or `element`.

use std::borrow::Cow;
use std::io::{self, BufRead};

use flakeline_core::Text;
use quick_xml::errors::IllFormedError;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use quick_xml::events::attributes::Attributes;
use quick_xml::{Error, Reader};

use crate::error::{Cause, MAX_DEPTH};
use crate::text::append;

pub struct Xml<R> {
    reader: Reader<R>,
    buffer: Vec<u8>,
    /// The latest start tag, without its brackets.
    tag: String,
    local_name: std::ops::Range<usize>,
    self_closed: bool,
    depth: usize,
}

enum Step {
    Entered,
    Left,
}

impl<R: BufRead> Xml<R> {
    pub fn new(input: R) -> Self {
        let mut reader = Reader::from_reader(input);
        reader.config_mut().allow_dangling_amp = true;
        Xml { reader, buffer: Vec::new(), tag: String::new(), local_name: 0..0, self_closed: false, depth: 0 }
    }

    /// Enters the next child, or leaves the current element. At the top, false is the end of the file.
    pub fn child(&mut self) -> Result<bool, Cause> {
        Ok(matches!(self.step(None)?, Step::Entered))
    }

    /// Like `child`, and appends the text on the way to `text`.
    pub fn child_after(&mut self, text: &mut String) -> Result<bool, Cause> {
        Ok(matches!(self.step(Some(text))?, Step::Entered))
    }

    /// The name of the element that was entered last, without a namespace prefix.
    pub fn name(&self) -> &str {
        &self.tag[self.local_name.clone()]
    }

    /// Visits the attributes of the element that was entered last.
    pub fn attributes<'a>(&'a self, mut visit: impl FnMut(&'a str, Cow<'a, str>)) -> Result<(), Cause> {
        let plain = memchr::memchr2(b'&', b'\r', self.tag.as_bytes()).is_none();
        for attribute in Attributes::new(&self.tag, self.local_name.end).with_checks(false) {
            let attribute = attribute.map_err(|error| self.malformed(&error))?;
            let value = if plain { attribute.value } else { Cow::Owned(resolve(&attribute.value)) };
            visit(attribute.key.into_inner(), value);
        }
        Ok(())
    }

    /// The values of these attributes of the element that was entered last. One that is missing is empty.
    pub fn pick<const N: usize>(&self, keys: [&str; N]) -> Result<[Text; N], Cause> {
        let mut values = [const { Text::new_static("") }; N];
        self.attributes(|key, value| {
            if let Some(place) = keys.iter().position(|wanted| *wanted == key) {
                values[place] = Text::new(value);
            }
        })?;
        Ok(values)
    }

    pub fn attribute(&self, key: &str) -> Result<Text, Cause> {
        self.pick([key]).map(|[value]| value)
    }

    /// Leaves the current element, appending all the text within it to `text`.
    pub fn text(&mut self, text: &mut String) -> Result<(), Cause> {
        let depth = self.depth;
        while self.depth >= depth.max(1) {
            self.step(Some(text))?;
        }
        Ok(())
    }

    pub fn skip(&mut self) -> Result<(), Cause> {
        let depth = self.depth;
        while self.depth >= depth.max(1) {
            self.step(None)?;
        }
        Ok(())
    }

    /// The name and attributes of the element that was entered last, without leaving it.
    pub fn head(&self) -> Result<Element, Cause> {
        let mut element = Element { name: self.name().into(), ..Element::default() };
        self.attributes(|key, value| element.attributes.push((key.into(), value.into_owned())))?;
        Ok(element)
    }

    /// Leaves the current element and returns it whole. Meant for small parts, such as one test's.
    pub fn element(&mut self) -> Result<Element, Cause> {
        self.fill(self.head()?)
    }

    /// Like `element`, without its own name and attributes.
    pub fn body(&mut self) -> Result<Element, Cause> {
        self.fill(Element::default())
    }

    fn fill(&mut self, mut element: Element) -> Result<Element, Cause> {
        while self.child_after(&mut element.text)? {
            element.children.push(self.element()?);
        }
        Ok(element)
    }

    fn step(&mut self, mut text: Option<&mut String>) -> Result<Step, Cause> {
        if std::mem::take(&mut self.self_closed) {
            self.depth -= 1;
            return Ok(Step::Left);
        }
        loop {
            self.buffer.clear();
            self.reader.config_mut().trim_text_start = text.is_none();
            let event = match self.reader.read_event_into(&mut self.buffer) {
                Ok(event) => event,
                Err(error) => return Err(self.cause_of(error)),
            };
            self.self_closed = matches!(event, Event::Empty(_));
            match (event, &mut text) {
                (Event::Start(tag) | Event::Empty(tag), _) => {
                    let end = tag.name().into_inner().len();
                    self.local_name = end - tag.local_name().into_inner().len()..end;
                    self.tag.clear();
                    self.tag.push_str(&tag);
                    self.depth += 1;
                    return if self.depth > MAX_DEPTH { Err(Cause::TooDeep) } else { Ok(Step::Entered) };
                }
                (Event::End(_), _) => {
                    self.depth = self.depth.saturating_sub(1);
                    return Ok(Step::Left);
                }
                (Event::Text(more), Some(text)) => append(text, &more),
                (Event::CData(more), Some(text)) => append(text, &more),
                (Event::GeneralRef(name), Some(text)) => append(text, &resolve(&format!("&{};", &*name))),
                (Event::DocType(declared), _) if declared.contains("<!ENTITY") => {
                    return Err(Cause::Entities);
                }
                (Event::Eof, _) if self.depth == 0 => return Ok(Step::Left),
                (Event::Eof, _) => return Err(self.truncated()),
                _ => {}
            }
        }
    }

    fn cause_of(&mut self, error: Error) -> Cause {
        let at_end = self.reader.get_mut().fill_buf().is_ok_and(<[u8]>::is_empty);
        match error {
            Error::Io(error) => Cause::Io(io::Error::new(error.kind(), error)),
            Error::Syntax(_) | Error::IllFormed(IllFormedError::UnclosedReference) if at_end => {
                self.truncated()
            }
            _ => self.malformed(&error),
        }
    }

    fn truncated(&self) -> Cause {
        Cause::Truncated(format!("after {} bytes, in the middle of its XML", self.reader.buffer_position()))
    }

    fn malformed(&self, error: &dyn std::fmt::Display) -> Cause {
        Cause::Malformed(format!(
            "XML near byte {}: {:.200}",
            self.reader.buffer_position(),
            error.to_string()
        ))
    }
}

/// Resolves character references and the five built-in entities. Any other stays as it is written.
fn resolve(raw: &str) -> String {
    let mut resolved = String::with_capacity(raw.len());
    let raw = raw.replace("\r\n", "\n");
    let mut rest = raw.as_str();
    while !rest.is_empty() {
        let next = rest.bytes().skip(1).position(|byte| byte == b'&').map_or(rest.len(), |at| at + 1);
        let (piece, after) = rest.split_at(next);
        resolved.push_str(&unescape(piece).unwrap_or(Cow::Borrowed(piece)));
        rest = after;
    }
    resolved
}

#[derive(Debug, Default)]
pub struct Element {
    pub name: Text,
    attributes: Vec<(Text, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn has(&self, key: &str) -> bool {
        self.attributes.iter().any(|(name, _)| name == key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().map(|(name, _)| name.as_str())
    }

    /// An attribute's value, or nothing.
    pub fn get(&self, key: &str) -> &str {
        self.attributes.iter().find(|(name, _)| name == key).map_or("", |(_, value)| value)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The text of the first element at this path below, or nothing.
    pub fn text_at(&self, path: &[&str]) -> &str {
        let found =
            path.iter().try_fold(self, |at, name| at.children.iter().find(|child| child.name == *name));
        found.map_or("", |element| &element.text)
    }
}
