//! Finds the file that spells a broken locator, and gathers the edits into one diff.

use std::collections::BTreeMap;
use std::path::Path;

use flakeline_repair::Repair;
use flakeline_repair::patch::{self, Edit};
use regex::Regex;

use crate::checkout::Checkout;

/// How many files are searched for one locator: those in the stack, and what they import.
const MAX_FILES: usize = 60;
const ENDINGS: [&str; 8] = ["", ".ts", ".js", ".tsx", ".mts", ".mjs", "/index.ts", "/index.js"];

pub struct Patch<'a> {
    checkout: &'a Checkout,
    /// The text of each file that is edited, by its path in the repository.
    files: BTreeMap<String, (String, Vec<Edit>)>,
    import: Regex,
}

impl<'a> Patch<'a> {
    pub fn new(checkout: &'a Checkout) -> Self {
        let import = Regex::new(r#"(?:from|require\()\s*['"](\.[^'"]+)['"]"#).expect("it is constant");
        Patch { checkout, files: BTreeMap::new(), import }
    }

    /// Returns the file that it edits.
    pub fn add(
        &mut self,
        repair: &Repair,
        stack: &[(String, usize)],
        test_file: Option<&str>,
    ) -> Option<String> {
        let frames = stack.iter().filter_map(|(path, line)| Some((self.own(path)?, *line)));
        let mut places: Vec<_> =
            frames.chain(test_file.and_then(|it| Some((self.own(it)?, usize::MAX)))).collect();
        for next in 0..MAX_FILES {
            let (path, line) = places.get(next)?.clone();
            let Ok(source) = std::fs::read_to_string(self.checkout.root.join(&path)) else { continue };
            let edits = patch::edits_for_line(&source, line, patch::edits(&source, repair));
            if !edits.is_empty() {
                self.files.entry(path.clone()).or_insert((source, Vec::new())).1.extend(edits);
                return Some(path);
            }
            for import in self.import.captures_iter(&source) {
                let base = self.checkout.root.join(&path).with_file_name(import[1].trim_end_matches(".js"));
                let found = ENDINGS
                    .iter()
                    .find_map(|ending| self.inside(Path::new(&format!("{}{ending}", base.display()))));
                let found = found.filter(|found| places.iter().all(|(seen, _)| seen != found));
                places.extend(found.map(|found| (found, usize::MAX)));
            }
        }
        None
    }

    /// The run may have had its checkout in another folder.
    fn own(&self, path: &str) -> Option<String> {
        let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        std::iter::once(path).chain(tails).find_map(|tail| self.inside(&self.checkout.root.join(tail)))
    }

    fn inside(&self, path: &Path) -> Option<String> {
        self.checkout.relative(path).filter(|it| !it.contains("node_modules/") && path.is_file())
    }

    pub fn diff(&self) -> String {
        let of_file = |(path, (source, edits)): (&String, &(String, Vec<Edit>))| {
            let patched = patch::apply(source, edits);
            let diff = similar::TextDiff::from_lines(source, &patched);
            diff.unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string()
        };
        self.files.iter().map(of_file).collect()
    }
}
