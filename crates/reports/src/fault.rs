//! From a runner's error text to a type, message and trace, which signatures are made from.

use flakeline_core::upload::Attachment;

use crate::text::{clean, join, pattern};

/// One error. An attempt may have several, such as an assertion and then a failed teardown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fault {
    pub error_type: String,
    pub message: String,
    pub trace: String,
}

impl Fault {
    /// The three parts as the runner gave them.
    pub fn new(error_type: &str, message: &str, trace: &str) -> Fault {
        Fault { error_type: clean(error_type), message: clean(message), trace: clean(trace) }
    }

    /// An error as it is printed: `Type: message`, then the frames.
    pub fn printed(text: &str) -> Fault {
        let trace = clean(text);
        let message = match before_frames(&trace) {
            // Python prints the frames first.
            "" if trace.starts_with("Traceback") => after_python_frames(&trace),
            head => head,
        };
        Fault { error_type: String::new(), message: message.into(), trace }.with_type_from_message()
    }

    /// A message that may begin with its type, and a stack that may repeat the message or stand in for it.
    pub fn with_stack(message: &str, stack: &str) -> Fault {
        let (given, printed) = (Fault::printed(message), Fault::printed(stack));
        if printed.trace.is_empty() {
            return given;
        }
        if printed.message.starts_with(&given.message) && given.error_type.is_empty() {
            return printed;
        }
        Fault { trace: printed.trace, ..given }
    }

    /// Moves a leading `SomeError: ` out of the message.
    pub fn with_type_from_message(mut self) -> Fault {
        let typed = pattern!(
            r"^((?:[\w$]+(?:\.|::|\\))*(?:[A-Z][\w$]*)?(?:Error|Exception|Failure|Failed|Timeout|Throwable|Interrupt|Exit)(?:\$\w+)?)(?: \[\w+\])?(?: ?:\s+|:?$)"
        );
        if let Some(found) = typed.captures(&self.message) {
            let (error_type, rest) = (found[1].to_owned(), self.message[found[0].len()..].to_owned());
            if self.error_type.is_empty() || self.error_type == error_type {
                (self.error_type, self.message) = (error_type, rest);
            }
        }
        self
    }

    /// `Type: message`, for an error of the run.
    pub fn headline(&self) -> String {
        let what = if self.message.is_empty() { &self.trace } else { &self.message };
        match join([self.error_type.as_str(), what], ": ") {
            nothing if nothing.is_empty() => "failed, with no message".into(),
            headline => headline,
        }
    }
}

/// The text above the first stack frame or quoted line of source.
pub fn before_frames(text: &str) -> &str {
    let frame = pattern!(
        r#"(?mx)^[\ \t]*(?:
            at\ (?:\S.*(?:\)|:\d+|:line\ \d+)|<anonymous>)(?:\ \{|\ ~?\[.*\])?[\ \t]*$  # JavaScript, Java, .NET
          | ❯\ .*:\d+                                                     # Vitest
          | (?:>\ *)?\d+\ \|(?:\ |$)                                      # quoted source
          | Traceback\ \(most\ recent | File\ ".*",\ line\ \d+            # Python
          | (?:\#\ )?\S+:\d+:in\                                          # Ruby
          | (?:[A-Z]:)?[^\s:]*[/\\][^\s:]*\.\w+:\d+$                      # PHP, Swift
          | stack\ backtrace: | note:\ run\ with\ `RUST_BACKTRACE         # Rust
          | Stack\ trace:$
        )"#
    );
    text[..frame.find(text).map_or(text.len(), |found| found.start())].trim_end()
}

/// The exception that ends a Python traceback: all that follows the last frame and its source.
fn after_python_frames(trace: &str) -> &str {
    let last_frame = trace.rfind("File \"").unwrap_or(0);
    pattern!(r"\n\S").find_at(trace, last_frame).map_or("", |found| &trace[found.start() + 1..])
}

/// A file that the runner left. Without a name, it goes by that of the file.
pub fn attachment(name: &str, path: &str) -> Attachment {
    let path = path.trim().replace('\\', "/");
    let name = match path.rsplit('/').next().unwrap_or_default() {
        _ if !name.is_empty() => name,
        // As Playwright's JSON calls them.
        "trace.zip" => "trace",
        "error-context.md" => "error-context",
        file => file,
    };
    Attachment { name: name.into(), path, url: String::new() }
}

/// Playwright's call log counts polls and waits, which differ each time. It stays in the trace.
pub fn without_call_log(mut fault: Fault) -> Fault {
    if let Some((message, log)) = fault.message.split_once("\nCall log:\n") {
        // The first entry says what was waited for, which a bare "Timeout exceeded" does not.
        fault.message = join([message.trim_end(), log.lines().next().unwrap_or_default().trim()], "\n");
    }
    fault
}
