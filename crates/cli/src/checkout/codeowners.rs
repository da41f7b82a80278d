//! CODEOWNERS, by GitHub's and GitLab's own rules.

use std::sync::OnceLock;

use flakeline_core::Text;
use globset::{GlobBuilder, GlobMatcher};

use crate::text_file;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    GitHub,
    GitLab,
}

impl Dialect {
    /// Where the host looks; the first file that exists is the only one read.
    pub fn places(self) -> [&'static str; 3] {
        match self {
            Dialect::GitHub => [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"],
            Dialect::GitLab => ["CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"],
        }
    }
}

/// Whether the text has a section heading, which only GitLab knows.
pub fn has_sections(text: &str) -> bool {
    text_file::lines(text).any(|line| heading(line).is_some())
}

pub struct CodeOwners {
    /// GitHub's file is one section.
    sections: Vec<Section>,
}

#[derive(Default)]
struct Section {
    name: String,
    rules: Vec<Rule>,
    exclusions: Vec<Pattern>,
}

struct Rule {
    pattern: Pattern,
    owners: Vec<Text>,
}

impl CodeOwners {
    /// Lines that the host would skip are skipped.
    pub fn parse(text: &str, dialect: Dialect) -> Self {
        let lines = text_file::lines(text).filter(|line| !line.starts_with('#'));
        let sections = match dialect {
            Dialect::GitHub => {
                vec![Section { rules: lines.filter_map(github_rule).collect(), ..Section::default() }]
            }
            Dialect::GitLab => gitlab_sections(lines),
        };
        CodeOwners { sections }
    }

    /// The owners of a repository-relative path, separated by spaces.
    pub fn of(&self, path: &str) -> Option<Text> {
        let mut owners: Vec<&str> = Vec::new();
        for section in &self.sections {
            if section.exclusions.iter().any(|pattern| pattern.matches(path)) {
                continue;
            }
            let rule = section.rules.iter().rfind(|rule| rule.pattern.matches(path));
            for owner in rule.iter().flat_map(|rule| &rule.owners) {
                if !owners.contains(&owner.as_str()) {
                    owners.push(owner);
                }
            }
        }
        (!owners.is_empty()).then(|| owners.join(" ").into())
    }
}

fn github_rule(line: &str) -> Option<Rule> {
    let (path, rest) = split_path(line);
    let owners: Vec<&str> = rest.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
    if path.starts_with('!') || path.starts_with("\\#") || !owners.iter().all(|word| is_owner(word)) {
        return None;
    }
    // Brackets are no character ranges here, which leaves them to folders such as `[id]`.
    let path = escape(path, &['[', ']', '{', '}']);
    let anchored = path.trim_end_matches('/').contains('/');
    let glob = format!("{}{}", if anchored { "" } else { "**/" }, path.trim_matches('/'));
    let globs = match &*path {
        "/" => vec!["**".to_owned()],
        _ if path.ends_with('/') => vec![format!("{glob}/**")],
        _ if path.ends_with("/*") => vec![glob],
        _ => vec![format!("{glob}/**"), glob],
    };
    Some(Rule { pattern: Pattern::new(&path, globs), owners: owners.into_iter().map(Text::new).collect() })
}

fn gitlab_sections<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Section> {
    let owners_in = |text: &str| -> Vec<Text> {
        text.split([' ', '\t', ',']).filter(|word| is_owner(word)).map(Text::new).collect()
    };
    let mut sections = vec![Section::default()];
    let (mut current, mut defaults) = (0, Vec::new());
    for line in lines {
        if let Some((name, rest)) = heading(line) {
            let name = name.to_lowercase();
            current = sections.iter().position(|section| section.name == name).unwrap_or_else(|| {
                sections.push(Section { name, ..Section::default() });
                sections.len() - 1
            });
            defaults = owners_in(rest);
            continue;
        }
        let (path, rest) = split_path(line);
        if let Some(excluded) = path.strip_prefix('!') {
            sections[current].exclusions.push(gitlab_pattern(excluded));
        } else {
            let owners = if rest.trim().is_empty() { defaults.clone() } else { owners_in(rest) };
            sections[current].rules.push(Rule { pattern: gitlab_pattern(path), owners });
        }
    }
    sections
}

fn gitlab_pattern(path: &str) -> Pattern {
    let escaped = escape(path, &['{', '}']);
    let glob = escaped.strip_prefix('/').map_or_else(|| format!("**/{escaped}"), str::to_owned);
    Pattern::new(path, vec![if path.ends_with('/') { format!("{glob}**/*") } else { glob }])
}

/// The name and the default owners in `^[Name][2] @owner`.
fn heading(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.strip_prefix('^').unwrap_or(line).strip_prefix('[')?.split_once(']')?;
    let approvals = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let rest = approvals.map_or(rest, |(_, rest)| rest);
    (rest.is_empty() || rest.starts_with(char::is_whitespace)).then_some((name.trim(), rest))
}

/// Splits at the first blank that no backslash escapes.
fn split_path(line: &str) -> (&str, &str) {
    let end = line.match_indices(char::is_whitespace).find(|(at, _)| !line[..*at].ends_with('\\'));
    line.split_at(end.map_or(line.len(), |(at, _)| at))
}

fn is_owner(word: &str) -> bool {
    word.split_once('@').is_some_and(|(_, name)| !name.is_empty())
}

fn escape(path: &str, literals: &[char]) -> String {
    let mut escaped = String::new();
    for c in path.chars() {
        if literals.contains(&c) && !escaped.ends_with('\\') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// A monorepo has thousands of rules and an upload meets few, so a glob is compiled on first need.
struct Pattern {
    /// Text that any matching path holds.
    literal: String,
    globs: Vec<String>,
    compiled: OnceLock<Vec<GlobMatcher>>,
}

impl Pattern {
    fn new(path: &str, globs: Vec<String>) -> Self {
        let before_ranges = path.split('[').next().unwrap_or_default();
        let pieces = before_ranges.split(['*', '?', '\\']).map(|piece| piece.trim_matches('/'));
        let literal = pieces.max_by_key(|piece| piece.len()).unwrap_or_default().to_owned();
        Pattern { literal, globs, compiled: OnceLock::new() }
    }

    fn matches(&self, path: &str) -> bool {
        let compile = |glob: &String| {
            let glob = GlobBuilder::new(glob).literal_separator(true).backslash_escape(true).build();
            glob.ok().map(|glob| glob.compile_matcher())
        };
        path.contains(&self.literal) && {
            let globs = self.compiled.get_or_init(|| self.globs.iter().filter_map(compile).collect());
            globs.iter().any(|glob| glob.is_match(path))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[track_caller]
    fn assert_owners(text: &str, dialect: Dialect, expected: &[(&str, &str)]) {
        let owners = CodeOwners::parse(text, dialect);
        for (path, owner) in expected {
            assert_eq!(owners.of(path).unwrap_or_default(), *owner, "{path}");
        }
    }

    #[test]
    fn github_takes_the_last_match() {
        let text = "* @all\n*.js @js # not @this\n/build/logs/ @logs\ndocs/* docs@example.com\napps/ @apps\n\
                    /apps/free\n**/gen @gen\nsrc/cart @cart @pay\nmy\\ dir/ @space\n/web/[id]/ @route\n\
                    !*.py @negated\n*.rb not-an-owner\n";
        let expected = [
            ("a/b.js", "@js"),
            ("a/b.JS", "@all"),
            ("build/logs/x/y.txt", "@logs"),
            ("x/build/logs/y.txt", "@all"),
            ("docs/a.md", "docs@example.com"),
            ("docs/deep/a.md", "@all"),
            ("x/apps/a.py", "@apps"),
            ("apps/free/a.py", ""),
            ("a/gen/b/c.go", "@gen"),
            ("src/cart/test_total.py", "@cart @pay"),
            ("lib/src/cart/test_total.py", "@all"),
            ("src/carts/a.py", "@all"),
            ("my dir/a", "@space"),
            ("web/[id]/page.test.ts", "@route"),
            ("web/i/page.test.ts", "@all"),
            ("a.py", "@all"),
            ("a.rb", "@all"),
        ];
        assert_owners(text, Dialect::GitHub, &expected);
    }

    #[test]
    fn gitlab_takes_the_last_match_of_each_section() {
        let text = "* @admin\n!pom.xml\n[Docs][2] @docs\ndocs/\ninternal/README.md @internal # and @also\n\
                    ^[Ruby]\n!/config/**/*.rb\n*.rb @ruby @@maintainer\n[DOCS]\n/docs/api/ @api\n";
        let expected = [
            ("pom.xml", ""),
            ("x/docs/a/b.md", "@admin @docs"),
            ("docs/api/b.md", "@admin @api"),
            ("deep/internal/README.md", "@admin @internal @also"),
            ("app/a.rb", "@admin @ruby @@maintainer"),
            ("config/a.rb", "@admin"),
        ];
        assert!(has_sections(text) && !has_sections("[abc]*.py @a\n"));
        assert_owners(text, Dialect::GitLab, &expected);
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn the_literal_shortcut_changes_no_answer(rule in "[ab/*?.]{1,7}", path in "[ab.]{1,2}(/[ab.]{1,2}){0,2}") {
            for pattern in [github_rule(&rule).unwrap().pattern, gitlab_pattern(&rule)] {
                let plain = Pattern::new("", pattern.globs.clone());
                prop_assert_eq!(pattern.matches(&path), plain.matches(&path));
            }
        }
    }
}
