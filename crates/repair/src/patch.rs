//! Finds a broken locator in JavaScript or TypeScript source, and says what to write there.

use std::ops::Range;

use crate::Repair;
use crate::locator::{Step, parse_spelled, string_at};
use crate::pattern;

/// The older calls that take a selector first, such as `page.fill('#name', 'Ada')`.
const CALL_WITH_SELECTOR: &str = r"(?x) \b(?:page|frame)\.
    ((click|dblclick|tap|hover|focus|fill|type|press|check|uncheck|selectOption|textContent|innerText|inputValue)\(\s*)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// In bytes.
    pub range: Range<usize>,
    pub text: String,
}

/// Every place in `source` that spells the broken part of the locator with literals.
pub fn edits(source: &str, repair: &Repair) -> Vec<Edit> {
    let (old, new) = (&repair.locator.0[repair.broken.clone()], &repair.options[0]);
    let spell = |range: &Range<usize>| {
        let quote = source[range.clone()].chars().find(|letter| matches!(letter, '\'' | '"'));
        new.spell(quote.unwrap_or('\''))
    };
    let mut edits = Vec::new();
    for call in pattern!(r"\.\s*((?:getBy\w+|locator|frameLocator)\s*\()").captures_iter(source) {
        let from = call.get(1).map_or(0, |name| name.start());
        let steps = parse_spelled(&source[from..]);
        let Some(found) = steps.get(..old.len()).filter(|found| found.iter().map(|(step, _)| step).eq(old))
        else {
            continue;
        };
        let range = from..from + found[old.len() - 1].1.end;
        // One call may spell a second step, which has to stay.
        let kept = steps.get(old.len()).filter(|(_, spelled)| from + spelled.end == range.end);
        let kept = kept.map(|(step, _)| format!(".{}", step.spell('\''))).unwrap_or_default();
        edits.push(Edit { text: spell(&range) + &kept, range });
    }
    if let [Step::Selector(selector)] = repair.locator.0.as_slice() {
        for call in pattern!(CALL_WITH_SELECTOR).captures_iter(source) {
            let Some(opening) = call.get(1) else { continue };
            let Some((_, length)) = string_at(&source[opening.end()..]).filter(|(text, _)| text == selector)
            else {
                continue;
            };
            let comma =
                pattern!(r"^\s*,\s*").find(&source[opening.end() + length..]).map_or(0, |it| it.end());
            let range = opening.start()..opening.end() + length + comma;
            edits.push(Edit { text: format!("{}.{}(", spell(&range), &call[2]), range });
        }
    }
    edits.retain(|edit| !is_in_comment(source, edit.range.start));
    edits.sort_by_key(|edit| edit.range.start);
    edits
}

fn is_in_comment(source: &str, at: usize) -> bool {
    let line = source[..at].rsplit('\n').next().unwrap_or_default().trim_start();
    line.starts_with("//") || line.starts_with("/*") || line.starts_with("* ")
}

/// Of a file's edits, those for a failure on `line`. Other tests may use the same words on pages where they still
/// match, so only the failed test is edited, or else the declaration that it must have used.
pub fn edits_for_line(source: &str, line: usize, mut edits: Vec<Edit>) -> Vec<Edit> {
    let at: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    let openings = pattern!(
        r#"(?m)^[ \t]*(?:test|it|setup)(?:\.(?:only|skip|fixme|fail|describe\b[.\w]*|before\w+|after\w+))?\(\s*(?:['"`]|async\b)"#
    );
    let starts: Vec<_> = openings.find_iter(source).map(|opening| opening.start()).collect();
    let own = starts.partition_point(|&start| start < at);
    let test =
        own.checked_sub(1).map_or(0, |own| starts[own])..starts.get(own).copied().unwrap_or(source.len());
    if edits.iter().any(|edit| test.contains(&edit.range.start)) {
        edits.retain(|edit| test.contains(&edit.range.start));
        return edits;
    }
    let is_declared = |edit: &Edit| {
        pattern!(r"(?:=|=>|:|\breturn)\s*[\w.\s]*$")
            .is_match(source[..edit.range.start].rsplit(';').next().unwrap_or_default())
    };
    Vec::from_iter(edits.into_iter().rfind(|edit| edit.range.start < at && is_declared(edit)))
}

/// Of edits that overlap, the first wins.
pub fn apply(source: &str, edits: &[Edit]) -> String {
    let mut edits: Vec<_> = edits.iter().collect();
    edits.sort_by_key(|edit| edit.range.start);
    let (mut patched, mut from) = (String::with_capacity(source.len()), 0);
    for edit in edits {
        if edit.range.start >= from {
            patched.extend([&source[from..edit.range.start], &edit.text]);
            from = edit.range.end;
        }
    }
    patched + &source[from..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::locator::{Pattern, parse};

    fn patched(source: &str, locator: &str, line: usize) -> String {
        let repair = Repair {
            locator: parse(locator).unwrap(),
            broken: 0..1,
            options: vec![Step::TestId(Pattern::Exact("it's".into()))],
            element: String::new(),
            used_green: false,
        };
        apply(source, &edits_for_line(source, line, edits(source, &repair)))
    }

    #[test]
    fn a_locator_is_replaced_however_it_is_spelled() {
        for (source, locator, expected) in [
            (
                "page\r\n  .getByRole(\"button\", {\r\n name: \"Pay\",\r\n })\r\n  .click();",
                "getByRole('button', { name: 'Pay' })",
                "page\r\n  .getByTestId(\"it's\")\r\n  .click();",
            ),
            ("await page.fill('#a', 'x');", "locator('#a')", "await page.getByTestId('it\\'s').fill('x');"),
            (
                "await page.click(`#a`); page.goto('#a')",
                "locator('#a')",
                "await page.getByTestId('it\\'s').click(); page.goto('#a')",
            ),
            (
                "page.locator('.a', { hasText: 'b' })",
                "locator('.a').filter({ hasText: 'b' })",
                "page.getByTestId('it\\'s').filter({ hasText: 'b' })",
            ),
            (
                "// page.getByText('a')\npage.getByText(a)",
                "getByText('a')",
                "// page.getByText('a')\npage.getByText(a)",
            ),
        ] {
            assert_eq!(patched(source, locator, 1), expected);
        }
    }

    #[test]
    fn only_the_failed_test_or_its_declaration_is_edited() {
        let test = |name| {
            format!(
                "test('{name}', async () => {{\n  await page.getByText('a').click();\n  await page.getByText('a').click();\n}});\n"
            )
        };
        let source = test("one") + &test("two") + &test("three");
        let expected =
            test("one") + &test("two").replace("getByText('a')", "getByTestId('it\\'s')") + &test("three");
        assert_eq!(patched(&source, "getByText('a')", 6), expected);

        let declared = format!(
            "const a = (page) => page.getByText('a');\n{}test('two', async () => {{\n  await a(page).click();\n}});\n",
            test("one")
        );
        assert_eq!(
            patched(&declared, "getByText('a')", 7),
            declared.replacen("getByText('a')", "getByTestId('it\\'s')", 1)
        );
    }
}
