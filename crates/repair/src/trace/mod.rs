//! Reads Playwright's `trace.zip`: files of JSON lines, `*.trace` for events and `*.network` for requests.

mod network;
mod snapshots;

use std::io::{BufRead, BufReader, Read, Seek};
use std::ops::RangeInclusive;

use flakeline_core::browser::Portrait;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::value::RawValue;

pub use self::network::Exchange;
use self::snapshots::Snapshots;
use crate::complaint::{says_found, waited_for};
use crate::heal::portray;
use crate::locator::Locator;
use crate::page::Page;

/// The formats that are understood.
const VERSIONS: RangeInclusive<u32> = 6..=10;
/// The most bytes of events and requests, once unpacked. Screenshots and bodies are never read.
const MAX_EVENT_BYTES: u64 = 256 << 20;
/// The most locators of one test whose elements are portrayed.
const MAX_PORTRAYED: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("not a whole zip file ({0})")]
    Zip(#[from] zip::result::ZipError),
    #[error("it cannot be unpacked ({0})")]
    Io(#[from] std::io::Error),
    #[error("line {line} of {file} is damaged")]
    Damaged { file: String, line: usize },
    #[error("it holds no Playwright trace")]
    Empty,
    #[error("its format is {0}, and Flakeline reads {first} to {last}", first = VERSIONS.start(), last = VERSIONS.end())]
    Format(u32),
    #[error("its events take more than {} MiB", MAX_EVENT_BYTES >> 20)]
    TooLarge,
}

/// What a trace records. Times are milliseconds on the runner's monotonic clock.
#[derive(Default)]
pub struct Trace {
    /// `file:line › title`.
    pub title: String,
    /// The test's errors, each with its stack. None when it passed.
    pub(crate) errors: Vec<String>,
    /// When the test's first error came, or infinity.
    pub(crate) failed_at: f64,
    /// The browser's calls, oldest first.
    pub(crate) calls: Vec<Call>,
    pub(crate) console_errors: Vec<(f64, String)>,
    pub(crate) page_errors: Vec<(f64, String)>,
    pub(crate) exchanges: Vec<Exchange>,
    /// Cookies, credentials in headers, and what was typed into password fields.
    pub(crate) secrets: HashSet<String>,
    snapshots: Snapshots,
    test_id_attribute: Option<String>,
    call_numbers: HashMap<String, usize>,
    /// The runner's latest moment so far.
    now: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Call {
    id: String,
    pub started: f64,
    /// Such as `click` or `expect to.be.visible`.
    pub verb: String,
    pub url: String,
    pub locator: Option<Locator>,
    pub error: Option<String>,
    found: bool,
    typed: Option<String>,
}

/// The fields that are used, of every kind of event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: String,
    title: String,
    test_id_attribute_name: Option<String>,
    call_id: String,
    class: String,
    method: String,
    #[serde(alias = "startTime", alias = "endTime")]
    time: f64,
    message_type: String,
    #[serde(alias = "text")]
    message: String,
    error: Option<Thrown>,
    stack: Vec<StackFrame>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    snapshot: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thrown {
    name: String,
    message: String,
    error: Option<Box<Thrown>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StackFrame {
    file: String,
    line: u32,
    column: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    url: String,
    selector: String,
    method: String,
    expression: String,
    #[serde(rename = "isNot")]
    is_not: bool,
    #[serde(alias = "text")]
    value: Option<String>,
    error: Option<Thrown>,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

impl Trace {
    pub fn read(file: impl Read + Seek) -> Result<Trace, TraceError> {
        let mut archive = zip::ZipArchive::new(file)?;
        let mut files = Vec::new();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if name.ends_with(".trace") || name.ends_with(".network") {
                files.push((name, index, entry.size()));
            }
        }
        if files.iter().fold(0, |total: u64, (.., size)| total.saturating_add(*size)) > MAX_EVENT_BYTES {
            return Err(TraceError::TooLarge);
        }
        // Only `*.trace` files state the format, so they come first.
        files.sort_by_key(|(name, ..)| name.ends_with(".network"));
        let mut trace = Trace { failed_at: f64::INFINITY, ..Trace::default() };
        let mut is_trace = false;
        for (name, index, size) in files {
            let lines = BufReader::new(archive.by_index(index)?.take(size.saturating_add(1))).lines();
            for (number, line) in lines.enumerate() {
                let line = line?;
                let line = line.trim_start_matches('\u{feff}').trim();
                if let (0, Ok(Header { version })) =
                    (number, serde_json::from_str(if number == 0 { line } else { "" }))
                {
                    is_trace =
                        VERSIONS.contains(&version).then_some(true).ok_or(TraceError::Format(version))?;
                }
                if !line.is_empty() && trace.add(line, name.ends_with("test.trace")).is_err() {
                    return Err(TraceError::Damaged { file: name, line: number + 1 });
                }
            }
        }
        trace.calls.sort_by(|a, b| a.started.total_cmp(&b.started));
        trace.exchanges.sort_by(|a, b| a.started.total_cmp(&b.started));
        if is_trace { Ok(trace) } else { Err(TraceError::Empty) }
    }

    fn add(&mut self, line: &str, from_runner: bool) -> serde_json::Result<()> {
        let event: Event<'_> = serde_json::from_str(line)?;
        if from_runner {
            self.add_step(event);
            return Ok(());
        }
        // Each call has parameters of its own, which may use these names for other things.
        let params = || {
            event.params.and_then(|raw| serde_json::from_str::<Params>(raw.get()).ok()).unwrap_or_default()
        };
        let snapshot = event.snapshot.map_or("", RawValue::get);
        let call = self.call_numbers.get(&event.call_id).map(|&number| &mut self.calls[number]);
        match (event.kind.as_str(), call) {
            ("context-options", _) => {
                self.title = event.title;
                self.test_id_attribute = event.test_id_attribute_name.or(self.test_id_attribute.take());
            }
            ("before", _) => self.add_call(&event, params()),
            ("log", Some(call)) => {
                call.locator = call.locator.take().or_else(|| waited_for(&event.message));
                call.found |= says_found(&event.message);
                if says_found(&event.message) && is_for_a_secret(&event.message) {
                    self.secrets.extend(call.typed.take());
                }
            }
            ("after", Some(call)) => call.error = event.error.map(Thrown::into_text),
            ("console", _) if event.message_type == "error" => {
                self.console_errors.push((event.time, event.message))
            }
            ("event", _) if event.method == "pageError" => {
                self.page_errors.extend(params().error.map(|thrown| (event.time, thrown.into_text())));
            }
            ("frame-snapshot", _) => self.snapshots.add(serde_json::from_str(snapshot)?),
            ("resource-snapshot", _) => {
                let mut exchange: Exchange = serde_json::from_str(snapshot)?;
                self.secrets.extend(exchange.take_secrets());
                self.exchanges.push(exchange);
            }
            _ => {}
        }
        Ok(())
    }

    /// An event of the test runner, of which only the errors and their time matter.
    fn add_step(&mut self, event: Event<'_>) {
        // A test that timed out in a call has no event between that call's start and its own clean-up.
        if event.title == "After Hooks"
            && self.failed_at == self.now
            && self.errors.iter().all(|it| it.contains("Test timeout"))
        {
            self.failed_at = event.time;
        }
        self.now = self.now.max(event.time);
        if event.kind == "error" {
            let frames =
                event.stack.iter().map(|it| format!("\n    at {}:{}:{}", it.file, it.line, it.column));
            self.errors.push(event.message + &frames.collect::<String>());
            self.failed_at = self.failed_at.min(self.now);
        }
    }

    fn add_call(&mut self, event: &Event<'_>, params: Params) {
        let is_plumbing =
            crate::pattern!("^(?:close|dispose|set|add|update|waitForEventInfo|ariaSnapshot|snapshot)");
        let is_action =
            matches!(event.class.as_str(), "Frame" | "Page" | "ElementHandle" | "APIRequestContext");
        if !is_action
            || params.selector.is_empty()
                && is_plumbing.is_match(&event.method)
                && event.method != "setContent"
        {
            return;
        }
        let verb = match event.method.as_str() {
            "expect" => format!("expect {}{}", if params.is_not { "not." } else { "" }, params.expression),
            "fetch" => params.method,
            method => method.to_owned(),
        };
        if is_for_a_secret(&params.selector) {
            self.secrets.extend(params.value.clone());
        }
        let (id, started) = (event.call_id.clone(), event.time);
        self.call_numbers.insert(id.clone(), self.calls.len());
        self.calls.push(Call { id, started, verb, url: params.url, typed: params.value, ..Call::default() });
    }

    fn test_id_attribute(&self) -> &str {
        self.test_id_attribute.as_deref().unwrap_or("data-testid")
    }

    pub(crate) fn url_after(&self, call: &Call) -> Option<&str> {
        self.snapshots.during(&call.id).next_back().map(|moment| self.snapshots[moment].frame_url.as_str())
    }

    pub(crate) fn page_before(&self, call: &Call) -> Option<Page> {
        Some(self.snapshots.page(self.snapshots.during(&call.id).next()?, self.test_id_attribute())?.0)
    }

    /// None for a call that the test's timeout cut short.
    pub(crate) fn page_after(&self, call: &Call) -> Option<Page> {
        let moment = self.snapshots.during(&call.id).rfind(|&moment| self.snapshots[moment].is_after())?;
        Some(self.snapshots.page(moment, self.test_id_attribute())?.0)
    }

    pub fn passed(&self) -> bool {
        self.errors.is_empty()
    }

    /// The elements that this run's locators found.
    pub fn portraits(&self) -> Vec<Portrait> {
        let (mut portraits, mut seen) = (Vec::<Portrait>::new(), HashSet::default());
        for call in self.calls.iter().filter(|call| call.error.is_none() && !call.verb.contains("not.")) {
            let Some(locator) = &call.locator else { continue };
            if seen.len() == MAX_PORTRAYED || seen.contains(locator) {
                continue;
            }
            // The second snapshot is at the moment of an action, or at the end of an assertion.
            let moment = self.snapshots.during(&call.id).take(2).last();
            let Some((page, target)) =
                moment.and_then(|it| self.snapshots.page(it, self.test_id_attribute()))
            else {
                continue;
            };
            seen.insert(locator);
            for mut portrait in portray(&page, locator, target.filter(|_| call.found)) {
                crate::redact::redact(&mut portrait.label, &self.secrets);
                if portraits.iter().all(|earlier| earlier.locator != portrait.locator) {
                    portraits.push(portrait);
                }
            }
        }
        portraits
    }
}

fn is_for_a_secret(element: &str) -> bool {
    crate::pattern!(r"(?i)passw|passcode|secret|token|api.?key|card|cvc|cvv|\botp\b|\bpin\b")
        .is_match(element)
}

impl Thrown {
    fn into_text(self) -> String {
        match self.error {
            Some(inner) => inner.into_text(),
            None if self.name.is_empty() => self.message,
            None => format!("{}: {}", self.name, self.message),
        }
    }
}
