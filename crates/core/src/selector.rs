//! How each runner is asked for particular tests. A name is escaped, so that it selects itself alone.

use crate::Text;

/// What a runner's filter needs to know of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named<'a> {
    pub suite: &'a str,
    pub name: &'a str,
    pub file: Option<&'a str>,
}

impl<'a> Named<'a> {
    pub fn new(suite: &'a str, name: &'a str, file: &'a Option<Text>) -> Self {
        Named { suite, name, file: file.as_deref() }
    }

    /// The titles of the groups around a JavaScript test, which follow its file in its suite.
    fn groups(&self) -> impl Iterator<Item = &'a str> {
        let is_file = |part: &str| self.file.is_some_and(|file| file.ends_with(part) || part.ends_with(file));
        self.suite.split(" › ").filter(move |part| !part.is_empty() && !is_file(part))
    }

    /// For `-t` of Jest and Vitest, which join titles with a space. Some reports put the groups in the name too.
    pub fn jest_pattern(&self) -> String {
        let titles = |text: &str| escape(text.trim()).replace(" > ", " (?:> )?").replace(" › ", " (?:› )?");
        let groups: Vec<_> = self.groups().filter(|group| group.trim() != self.name.trim()).collect();
        let (groups, name) = (titles(&groups.join(" › ")), titles(self.name));
        match groups.as_str() {
            "" => format!(r"^\s*{name}\s*$"),
            _ if name.starts_with(&groups) => format!(r"^\s*(?:{groups} (?:> )?)?{name}\s*$"),
            _ => format!(r"^\s*{groups} (?:> )?{name}\s*$"),
        }
    }

    /// For Playwright's `--grep`, which sees the project, the file and the titles, each with its tags.
    pub fn playwright_pattern(&self, project: Option<&str>) -> String {
        const TAGS: &str = r"(?: @\S+)*";
        let file = self.file.and_then(|file| file.rsplit('/').next()).map_or(r"\S+".to_owned(), escape);
        let titles: Vec<_> = self.groups().chain([self.name]).map(escape).collect();
        let titles = titles.join(" › ").replace(" › ", &format!("{TAGS} (?:› )?"));
        let project = project.map(|project| format!(r"^\s*{}{TAGS} ", escape(project))).unwrap_or_default();
        format!(r"{project}(?:.*[\\/])?{file}{TAGS} {titles}{TAGS}$")
    }

    /// For `go test -run`, which matches each level of a subtest by itself.
    pub fn go_pattern(&self) -> String {
        self.name.split('/').map(|level| format!("^{}$", escape(level))).collect::<Vec<_>>().join("/")
    }

    /// Each node id that pytest may have turned into this suite, the likeliest first.
    pub fn pytest_ids(&self) -> Vec<String> {
        let words: Vec<_> = self.suite.split('.').collect();
        let id = |file: &str, classes: &[&str]| [&[file], classes, &[self.name]].concat().join("::");
        let by_suite =
            (1..=words.len()).rev().map(|path| (format!("{}.py", words[..path].join("/")), &words[path..]));
        let mut ids: Vec<_> = by_suite.collect();
        ids.sort_by_key(|(path, _)| {
            let is_the_file = self.file.is_some_and(|file| file.ends_with(path.as_str()));
            (
                !is_the_file,
                path.rsplit('/').next().is_some_and(|module| module.starts_with(char::is_uppercase)),
            )
        });
        // A folder's own dots look like slashes in a suite, and only the file tells them apart.
        let tails = self
            .file
            .into_iter()
            .flat_map(|file| std::iter::successors(Some(file), |path| Some(path.split_once('/')?.1)));
        let by_file = tails.filter_map(|path| {
            let rest = self.suite.strip_prefix(&path.trim_end_matches(".py").replace('/', "."))?;
            Some(id(path, &rest.split('.').skip(1).collect::<Vec<_>>()))
        });
        by_file.chain(ids.iter().map(|(path, classes)| id(path, classes))).collect()
    }

    /// For nextest's `-E`.
    pub fn nextest_filter(&self) -> String {
        let escape = |text: &str| text.replace('\\', r"\\").replace(')', r"\)").replace(',', r"\,");
        format!("(binary_id(={}) & test(={}))", escape(self.suite), escape(self.name))
    }

    /// The class and the method, with `separator` between. A display name tells no method, so then the whole class.
    /// None for what is no class's name, since these filters have no escapes.
    pub fn jvm_filter(&self, separator: char) -> Option<String> {
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_$.".contains(it))
        };
        let class = Some(self.suite).filter(is_name)?;
        let method = self.name.split(['(', '[', '{']).next().filter(is_name);
        Some(method.map_or(class.to_owned(), |method| format!("{class}{separator}{method}")))
    }
}

/// For regular expressions of Go and JavaScript alike.
pub fn escape(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, letter| {
        match letter {
            '\n' => escaped += r"\n",
            _ if r"\.+*?()|[]{}^$".contains(letter) => escaped.extend(['\\', letter]),
            _ => escaped.push(letter),
        }
        escaped
    })
}

/// A command as it is typed into a POSIX shell.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:=@,".contains(it))
    };
    let quoted = |word: &str| {
        if is_plain(word) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_its_own_title_and_no_longer_one() {
        let mut random = fastrand::Rng::with_seed(5);
        let letters: Vec<char> = r"ab.*+?()[]{}|^$\'é-".chars().collect();
        let matches = |pattern: &str, title: &str| regex::Regex::new(pattern).unwrap().is_match(title);
        for _ in 0..60 {
            let name: String =
                (0..random.usize(1..8)).map(|_| letters[random.usize(..letters.len())]).collect();
            let test = Named { suite: "x.spec.ts › cart", name: &name, file: Some("e2e/x.spec.ts") };
            for (pattern, before) in [
                (test.jest_pattern(), "cart "),
                (test.playwright_pattern(Some("web")), " web x.spec.ts cart @smoke "),
                (test.go_pattern(), ""),
            ] {
                assert!(matches(&pattern, &format!("{before}{name}")), "{pattern}");
                assert!(!matches(&pattern, &format!("{before}{name}a")), "{pattern}");
                assert!(!matches(&pattern, &format!("{before}a {name}")), "{pattern}");
            }
        }
    }

    #[test]
    fn a_pytest_suite_is_split_into_its_file_and_classes() {
        let first = |suite, file| Named { suite, name: "test_a[1.5]", file }.pytest_ids().remove(0);
        assert_eq!(first("tests.test_cart.TestSum", None), "tests/test_cart.py::TestSum::test_a[1.5]");
        assert_eq!(first("v1.2.test_cart", Some("api/v1.2/test_cart.py")), "v1.2/test_cart.py::test_a[1.5]");
    }

    #[test]
    fn a_name_is_one_word_of_a_shell_line() {
        assert_eq!(shell_line(["pytest", "a'; $(b)", ""]), r"pytest 'a'\''; $(b)' ''");
    }
}
