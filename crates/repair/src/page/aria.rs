//! Reads the accessibility snapshot in Playwright's error context: a YAML list with one element a line.

use super::Page;
use crate::pattern;

const LINE: &str = r#"(?x)^
    (?<role>/?[a-z]+)
    (?:\x20(?<name>"(?:[^"\\]|\\.)*"|/.*/))?
    (?<states>(?:\x20\[[^\]]*\])*)
    (?::\x20?(?<text>.*))?$"#;

impl Page {
    /// None when the context holds no snapshot, or one past the limits.
    pub fn of_error_context(markdown: &str) -> Option<Page> {
        let mut lines = markdown.lines().skip_while(|line| line.trim_end() != "```yaml").skip(1).peekable();
        lines.peek()?;
        let mut page = Page::default();
        page.open("", Vec::new())?;
        let mut indents = Vec::new();
        for line in lines.take_while(|line| !line.starts_with("```")) {
            let Some(item) = line.trim().strip_prefix("- ") else { continue };
            let indent = line.len() - line.trim_start().len();
            while indents.pop_if(|open| *open >= indent).is_some() {
                page.close();
            }
            if page.add_item(&without_key_quotes(item))? {
                indents.push(indent);
            }
        }
        (0..=indents.len()).for_each(|_| page.close());
        Some(page)
    }

    /// Says whether it opened an element.
    fn add_item(&mut self, item: &str) -> Option<bool> {
        let Some(found) = pattern!(LINE).captures(item) else { return Some(false) };
        let unquoted = |part: &str| {
            let text = found.name(part).map_or("", |text| text.as_str());
            serde_json::from_str::<String>(text).unwrap_or_else(|_| text.to_owned())
        };
        let (role, name, text) = (&found["role"], unquoted("name"), unquoted("text"));
        if let Some(property) = role.strip_prefix('/') {
            let attribute = if property == "url" { "href" } else { property };
            self.nodes[*self.open.last()?].attributes.push((attribute.to_owned(), text));
            return Some(false);
        }
        let states = pattern!(r"\[(level|disabled)=?([^\]]*)\]").captures_iter(&found["states"]);
        let states = states.map(|state| (state[1].replace("level", "aria-level"), state[2].to_owned()));
        let id = self.open(if role == "iframe" { role } else { "" }, states.collect())?;
        let is_field = super::is_filled(role) || super::is_chosen(role);
        // A field's text is what was typed into it, and a name is the text only of some roles.
        if !text.is_empty() && !is_field {
            self.write(&format!(" {text} "))?;
        } else if !is_field && !item.ends_with(':') || role == "link" {
            self.write(&format!(" {name} "))?;
        }
        let node = &mut self.nodes[id];
        node.role =
            if matches!(role, "text" | "generic" | "iframe") { String::new() } else { role.to_owned() };
        node.labels.extend(is_field.then(|| name.clone()));
        node.name = name;
        Some(true)
    }
}

/// YAML puts a key that holds a colon in single quotes.
fn without_key_quotes(item: &str) -> String {
    match pattern!(r"^'((?:[^']|'')*)'(.*)$").captures(item) {
        Some(found) => found[1].replace("''", "'") + &found[2],
        None => item.to_owned(),
    }
}
