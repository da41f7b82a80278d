//! Finds the file in the repository that a report means by a path, a class or a package.

use std::cell::OnceCell;
use std::path::Path;

use flakeline_core::Text;
use flakeline_core::upload::TestResult;
use foldhash::HashMap;

use super::Checkout;

/// A folder that git does not track may be anything, so only so much of it is looked at.
const MAX_UNTRACKED_FILES: usize = 200_000;
const CLASS_EXTENSIONS: [&str; 16] = [
    "java", "kt", "scala", "groovy", "py", "cs", "fs", "vb", "php", "rb", "swift", "m", "cc", "cpp", "rs",
    "exs",
];

pub struct Sources<'a> {
    checkout: &'a Checkout,
    index: OnceCell<Index>,
    /// For each Go package that was asked about, the file of each test function.
    go_packages: HashMap<Text, HashMap<Text, Text>>,
}

impl<'a> Sources<'a> {
    pub fn new(checkout: &'a Checkout) -> Self {
        Sources { checkout, index: OnceCell::new(), go_packages: HashMap::default() }
    }

    /// Gives each result of one report its repository-relative file, as far as that can be known.
    pub fn locate(&mut self, report: &Path, is_go: bool, results: &mut [TestResult]) {
        // A monorepo's package writes its report somewhere below itself.
        let near = self.checkout.relative(report).or_else(|| self.checkout.relative(Path::new("report")));
        let near = near.unwrap_or_default();
        let mut known: HashMap<Text, Option<Text>> = HashMap::default();
        for neighbours in results.chunk_by_mut(|a, b| a.suite == b.suite && a.file == b.file) {
            let TestResult { suite, file, .. } = &neighbours[0];
            if is_go && file.is_none() {
                self.locate_go_tests(&near, neighbours);
                continue;
            }
            let found = known.entry(file.as_ref().unwrap_or(suite).clone()).or_insert_with(|| match file {
                Some(file) => self.of_path(file, &near).or_else(|| Some(file.clone())),
                None => self.of_suite(suite, &near),
            });
            neighbours.iter_mut().for_each(|result| result.file.clone_from(found));
        }
    }

    fn of_path(&self, path: &str, near: &str) -> Option<Text> {
        let exists = |relative: &String| self.checkout.root.join(relative).is_file();
        let folders = Path::new(near).ancestors().skip(1).map(|folder| self.checkout.root.join(folder));
        let bases = folders.chain([self.checkout.working_folder.clone()]);
        let found = bases.filter_map(|base| self.checkout.relative(&base.join(path))).find(exists);
        // A container or another job may have had the checkout elsewhere.
        let is_absolute = path.starts_with('/') || path.get(1..3) == Some(":/");
        let mut tails = path.match_indices('/').map(|(at, _)| path[at + 1..].to_owned());
        let found = found.or_else(|| tails.find(|tail| is_absolute && !tail.contains("..") && exists(tail)));
        found.map(Text::from).or_else(|| self.index().ending_in(path, near))
    }

    fn of_suite(&self, suite: &str, near: &str) -> Option<Text> {
        if let Some(target) = suite.strip_prefix("//") {
            let package = target.split(':').next()?;
            let build_files = ["BUILD.bazel", "BUILD"].map(|name| Path::new(package).join(name));
            let found = build_files.iter().find(|file| self.checkout.root.join(file).is_file())?;
            return Some(found.to_string_lossy().replace('\\', "/").into());
        }
        // Titles of groups may follow a file's path.
        let first = suite.split([' ', ':']).next()?;
        self.index().ending_in(first, near).or_else(|| self.index().of_class(suite, near))
    }

    fn locate_go_tests(&mut self, near: &str, results: &mut [TestResult]) {
        let package = results[0].suite.clone();
        if !self.go_packages.contains_key(&package) {
            let functions = self.go_functions(&package, near);
            self.go_packages.insert(package.clone(), functions);
        }
        for result in results {
            let function = result.name.split('/').next().unwrap_or_default();
            result.file = self.go_packages[&package].get(function).cloned();
        }
    }

    fn go_functions(&self, package: &str, near: &str) -> HashMap<Text, Text> {
        let modules = self.index().go_modules(&self.checkout.root);
        let folders = modules.iter().filter_map(|(name, folder)| {
            let below =
                package.strip_prefix(name.as_str()).filter(|it| it.is_empty() || it.starts_with('/'))?;
            let rank = (name.len(), shared_folders(&format!("{folder}/"), near));
            Some((rank, format!("{folder}{below}").trim_start_matches('/').to_owned()))
        });
        let mut functions = HashMap::default();
        let Some((_, folder)) = folders.max() else { return functions };
        for entry in std::fs::read_dir(self.checkout.root.join(&folder)).into_iter().flatten().flatten() {
            let file = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if file.ends_with("_test.go") {
                let (file, code) =
                    (Text::new(file.trim_start_matches('/')), std::fs::read_to_string(entry.path()));
                let names = code.iter().flat_map(|code| code.lines());
                let names = names.filter_map(|line| line.strip_prefix("func ")?.split('(').next());
                functions.extend(names.map(|name| (name.trim().into(), file.clone())));
            }
        }
        functions
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let tracked = self.checkout.git().and_then(|git| git.paths(&["ls-files", "-z"]));
            Index::new(tracked.filter(|paths| !paths.is_empty()).unwrap_or_else(|| self.untracked_files()))
        })
    }

    fn untracked_files(&self) -> Vec<String> {
        if !self.checkout.looks_like_a_repository() {
            return Vec::new();
        }
        let is_own = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0
                || !(name.starts_with('.') || ["node_modules", "target", "venv"].contains(&&*name))
        };
        let entries = walkdir::WalkDir::new(&self.checkout.root).into_iter().filter_entry(is_own).flatten();
        let files = entries.take(MAX_UNTRACKED_FILES).filter(|entry| entry.file_type().is_file());
        files.filter_map(|entry| self.checkout.relative(entry.path())).collect()
    }
}

struct Index {
    /// Paths, by their file's name without its extension.
    by_stem: HashMap<Text, Vec<String>>,
    /// Each Go module's name and folder.
    go_modules: OnceCell<Vec<(String, String)>>,
}

impl Index {
    fn new(paths: Vec<String>) -> Index {
        let mut by_stem: HashMap<Text, Vec<String>> = HashMap::default();
        for path in paths {
            by_stem.entry(stem(&path).into()).or_default().push(path);
        }
        Index { by_stem, go_modules: OnceCell::new() }
    }

    fn named<'a>(&'a self, stem: &str) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.by_stem.get(stem).into_iter().flatten().map(String::as_str)
    }

    fn ending_in(&self, tail: &str, near: &str) -> Option<Text> {
        let tail = tail.trim_start_matches("./");
        nearest(self.named(stem(tail)).filter(|path| ends_in(path, tail)), near)
    }

    /// From `com.acme.CartTest$Totals`, `tests.test_cart.TestTotals`, `Acme\CartTest` and their like.
    fn of_class(&self, class: &str, near: &str) -> Option<Text> {
        let outer = class.split(['$', '+', '(', '[', '<', ' ']).next()?;
        let parts: Vec<&str> = outer.split(['.', '\\', ':']).filter(|part| !part.is_empty()).collect();
        let classes = |name: &str| {
            let split = self.named(name).filter_map(|path| Some((path, path.rsplit_once('.')?)));
            split.filter(|(_, (_, extension))| CLASS_EXTENSIONS.contains(extension))
        };
        let by_package = (1..=parts.len()).rev().find_map(|length| {
            let tail = parts[..length].join("/");
            let matching = classes(parts[length - 1]).filter(|(_, (bare, _))| ends_in(bare, &tail));
            nearest(matching.map(|(path, _)| path), near)
        });
        // Where folders need not follow packages, a class is still in a file of its name. Python's is not.
        by_package.or_else(|| {
            let name = parts.last().filter(|name| name.starts_with(char::is_uppercase))?;
            let loose = classes(name).filter(|(_, (_, extension))| !["java", "py"].contains(extension));
            nearest(loose.map(|(path, _)| path), near)
        })
    }

    fn go_modules(&self, root: &Path) -> &[(String, String)] {
        let module = |path: &str| {
            let text = std::fs::read_to_string(root.join(path)).ok()?;
            let name =
                text.lines().find_map(|line| line.strip_prefix("module")?.split_whitespace().next())?;
            Some((
                name.trim_matches('"').to_owned(),
                path.strip_suffix("go.mod")?.trim_end_matches('/').to_owned(),
            ))
        };
        let files = || self.named("go").filter(|path| ends_in(path, "go.mod"));
        self.go_modules.get_or_init(|| files().filter_map(module).collect())
    }
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

fn ends_in(path: &str, tail: &str) -> bool {
    path.strip_suffix(tail).is_some_and(|before| before.is_empty() || before.ends_with('/'))
}

fn shared_folders(path: &str, other: &str) -> usize {
    path.split('/').zip(other.split('/')).take_while(|(a, b)| a == b).count()
}

/// The candidate that lies nearest to the report. A tie gives none: a wrong owner is worse than no owner.
fn nearest<'a>(candidates: impl Iterator<Item = &'a str> + Clone, near: &str) -> Option<Text> {
    let best = candidates.clone().map(|path| shared_folders(path, near)).max()?;
    let mut nearest = candidates.filter(|path| shared_folders(path, near) == best);
    nearest.next().filter(|_| nearest.next().is_none()).map(Text::new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::Env;

    #[test]
    fn paths_classes_and_packages_lead_to_their_files() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("CODEOWNERS", ""),
            ("cart/src/test/java/com/acme/CartTest.java", ""),
            ("pay/src/test/java/com/acme/CartTest.java", ""),
            ("api/tests/test_cart.py", ""),
            ("net/Shop.Tests/PriceTests.cs", ""),
            ("web/e2e/cart.spec.ts", ""),
            ("web/src/a.test.js", ""),
            ("src/a.test.js", ""),
            ("lib/BUILD", ""),
            ("go/go.mod", "module example.com/shop // main\n"),
            ("go/cart/total_test.go", "package cart\r\nfunc TestTotal(t *testing.T) {}\r\n"),
        ] {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
        }
        let checkout = Checkout::around(root.path(), &Env::default());
        let mut sources = Sources::new(&checkout);
        for (report, suite, file, expected) in [
            ("pay/target/a.xml", "com.acme.CartTest$Totals", "", "pay/src/test/java/com/acme/CartTest.java"),
            ("a.xml", "com.acme.CartTest", "", ""),
            ("a.xml", "tests.test_cart.TestTotals", "", "api/tests/test_cart.py"),
            ("a.xml", "Acme.Shop.PriceTests", "", "net/Shop.Tests/PriceTests.cs"),
            ("a.xml", "cart.spec.ts › totals", "", "web/e2e/cart.spec.ts"),
            ("a.xml", "//lib:unit", "", "lib/BUILD"),
            ("a.json", "example.com/shop/cart", "", "go/cart/total_test.go"),
            ("web/out/a.xml", "", "src/a.test.js", "web/src/a.test.js"),
            ("a.xml", "", "/elsewhere/shop/web/src/a.test.js", "web/src/a.test.js"),
            ("a.xml", "", "cart.spec.ts", "web/e2e/cart.spec.ts"),
            ("a.xml", "", "gone/b.js", "gone/b.js"),
        ] {
            let file = (!file.is_empty()).then(|| file.into());
            let name = "TestTotal/empty".into();
            let mut results = [TestResult { suite: suite.into(), name, file, ..TestResult::default() }];
            sources.locate(Path::new(report), report.ends_with(".json"), &mut results);
            assert_eq!(results[0].file.as_deref().unwrap_or_default(), expected, "{suite}");
        }
    }
}
