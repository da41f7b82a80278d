//! One frame of a stack trace, in any of the usual spellings, and whether it is the project's own.

use smol_str::format_smolstr;

use crate::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame<'a> {
    pub function: &'a str,
    pub file: &'a str,
    /// The function's name starts with its package or namespace, as on the JVM and .NET.
    qualified: bool,
}

const LIBRARY_PACKAGES: &[&str] = &[
    "java.",
    "javax.",
    "jakarta.",
    "jdk.",
    "sun.",
    "com.sun.",
    "kotlin.",
    "kotlinx.",
    "scala.",
    "groovy.",
    "android.",
    "androidx.",
    "junit.",
    "org.junit.",
    "org.testng.",
    "org.opentest4j.",
    "org.assertj.",
    "org.hamcrest.",
    "org.mockito.",
    "org.awaitility.",
    "org.spockframework.",
    "org.scalatest.",
    "org.codehaus.groovy.",
    "org.gradle.",
    "org.apache.maven.",
    "org.apache.tools.ant.",
    "org.springframework.",
    "org.openqa.selenium.",
    "com.google.common.",
    "io.netty.",
    "System.",
    "Microsoft.",
    "Xunit.",
    "NUnit.",
    "FluentAssertions.",
    "Shouldly.",
    "Moq.",
    "Castle.",
];

const LIBRARY_FOLDERS: &[&str] =
    &["node_modules", "site-packages", "dist-packages", "vendor", "gems", "rustc", ".cargo", ".rustup"];
const LIBRARY_FILES: &[&str] = &["node:", "internal/", "<", "_testmain.go"];
const LIBRARY_FUNCTIONS: &[&str] = &[
    "runtime.", "runtime/", "testing.", "reflect.", "sync.", "net/", "core::", "std::", "alloc::", "__rust",
];

/// Hosts of many unrelated projects, so that one more segment is needed to name a project.
const UMBRELLAS: &[&str] = &["apache", "eclipse", "github", "gitlab", "google", "co", "com"];

impl<'a> Frame<'a> {
    pub fn at(function: &'a str, file: &'a str) -> Self {
        Frame { function, file, qualified: false }
    }

    /// `line` is trimmed. Go and Rust name the function on the line `before` its location.
    pub fn parse(line: &'a str, before: &'a str) -> Option<Self> {
        let Some(rest) = line.strip_prefix("at ").or_else(|| line.strip_prefix("❯ ")) else {
            let (file, after) = location(line)?;
            let function = if after.starts_with("+0x") { go_function(before) } else { "" };
            return Some(Frame::at(after.strip_prefix("in ").unwrap_or(function), file));
        };
        let rest = rest.strip_prefix("async ").unwrap_or(rest);
        match rest.split_once('(') {
            Some((function, place)) if function.ends_with(' ') => {
                let place = place.split(')').next().unwrap_or(place);
                Some(Frame::at(function.trim_end(), without_position(place)))
            }
            Some((function, after)) => Some(Self::qualified(function, after)),
            None => {
                let (function, place) = rest.rsplit_once(' ').unwrap_or((rust_function(before), rest));
                Some(Frame::at(function, without_position(place)))
            }
        }
    }

    /// `module/a.B.c(B.java:12)` or `A.B.C(Int32 x) in /src/B.cs:line 12`.
    fn qualified(function: &'a str, after: &'a str) -> Self {
        let (inside, tail) = after.split_once(')').unwrap_or((after, ""));
        let file = match tail.strip_prefix(" in ") {
            Some(place) => place.rsplit_once(":line").map_or(place, |(file, _)| file),
            None => Some(without_position(inside)).filter(|file| is_file(file)).unwrap_or_default(),
        };
        // What follows `$$` is generated: proxies and lambdas.
        let function = function.split("$$").next().unwrap_or(function);
        Frame { function: function.rsplit('/').next().unwrap_or(function), file, qualified: true }
    }

    pub fn is_named(&self) -> bool {
        !self.function.is_empty() && !self.function.ends_with("<anonymous>")
    }

    pub fn file_name(&self) -> &'a str {
        self.file.rsplit(['/', '\\']).next().unwrap_or_default()
    }

    pub fn path(&self) -> Option<Text> {
        if !is_file(self.file_name()) {
            return None;
        }
        let package = self.function.rsplitn(3, '.').nth(2).filter(|_| self.qualified);
        Some(match package {
            Some(package) if self.file == self.file_name() => {
                format_smolstr!("{}/{}", package.replace('.', "/"), self.file)
            }
            _ => self.file.trim_start_matches("file://").trim_start_matches("./").replace('\\', "/").into(),
        })
    }

    pub fn is_in(&self, project: &str) -> bool {
        self.qualified && !project.is_empty() && self.function.starts_with(project)
    }

    pub fn is_library(&self) -> bool {
        if self.qualified {
            return LIBRARY_PACKAGES.iter().any(|package| self.function.starts_with(package));
        }
        let mut parent = "";
        let in_library_folder = self.file.split(['/', '\\']).any(|folder| {
            let standard = matches!((parent, folder), ("pkg", "mod") | ("libexec" | "x64", "src"))
                || (parent.eq_ignore_ascii_case("lib") && folder.starts_with("python"));
            parent = folder;
            standard || LIBRARY_FOLDERS.contains(&folder)
        });
        // Go projects keep their own code under `internal/`; Node keeps its own there.
        let runtime_file = LIBRARY_FILES.iter().any(|start| self.file.starts_with(start))
            && !(self.file.starts_with("internal/") && self.file.ends_with(".go"));
        in_library_folder
            || runtime_file
            || !is_file(self.file_name())
            || self.file.starts_with("/usr/local/go/")
            || LIBRARY_FUNCTIONS.iter().any(|start| self.function.starts_with(start))
    }
}

/// `com.acme.` for the suite `com.acme.cart.CartTest`; empty when the suite names no package.
pub(super) fn project_of(suite: &str) -> &str {
    let wanted =
        if suite.split('.').nth(1).is_some_and(|second| UMBRELLAS.contains(&second)) { 3 } else { 2 };
    let reverse_domain = suite.split('.').next().is_some_and(|first| first.len() <= 3);
    let end = suite.match_indices('.').take(if reverse_domain { wanted } else { 1 }).last();
    end.map_or("", |(dot, _)| &suite[..=dot])
}

/// Splits `path/file.ext:12:5: rest` into the file and the rest.
pub(super) fn location(line: &str) -> Option<(&str, &str)> {
    let word = line.split([' ', '\t']).next()?;
    let colon = word.as_bytes().windows(2).position(|pair| pair[0] == b':' && pair[1].is_ascii_digit())?;
    let file = &line[..colon];
    let extension = file.rsplit_once('.')?.1;
    let rest = line[colon..].trim_start_matches(|c: char| c == ':' || c.is_ascii_digit());
    is_source_extension(extension).then(|| (file, rest.trim_start()))
}

pub(super) fn is_source_extension(extension: &str) -> bool {
    const KNOWN: &[&str] = &[
        "go", "rs", "py", "js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "vue", "java", "kt", "scala",
        "groovy", "cs", "fs", "rb", "php", "swift", "m", "c", "cc", "cpp", "h", "hpp", "ex", "exs", "dart",
    ];
    KNOWN.contains(&extension)
}

fn is_file(name: &str) -> bool {
    name.contains('.') && !name.contains(' ')
}

fn without_position(place: &str) -> &str {
    let place = place.split('?').next().unwrap_or(place);
    place.trim_end_matches([' ', '{']).trim_end_matches(|c: char| c == ':' || c.is_ascii_digit())
}

/// `acme/cart.(*Cart).Add(0xc000012345, {0x1, 0x2})` without its arguments.
fn go_function(line: &str) -> &str {
    let line = line.strip_prefix("created by ").unwrap_or(line);
    let call = if line.ends_with(')') { line.rsplit_once('(') } else { line.split_once(' ') };
    call.map_or(line, |(function, _)| function)
}

/// `12: 0x55d0 - acme::cart::add` without its number and address.
pub(super) fn rust_function(line: &str) -> &str {
    match line.split_once(": ") {
        Some((number, rest)) if number.bytes().all(|byte| byte.is_ascii_digit()) => {
            rest.rsplit(" - ").next().unwrap_or(rest).trim_start()
        }
        _ => "",
    }
}
