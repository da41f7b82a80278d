//! A user's test command, and how to make it run all of its tests or only some.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use flakeline_core::selector::{Named, escape, shell_line};
use flakeline_core::upload::TestResult;

use super::go;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tool {
    Pytest,
    Playwright,
    Jest,
    Vitest,
    Go,
    Nextest,
    Maven,
    Gradle,
}

/// The words of a command, cut where the runner's own flags begin and end.
#[derive(Clone)]
pub struct TestCommand {
    tool: Option<Tool>,
    /// Of the checkout.
    root: PathBuf,
    before: Vec<OsString>,
    flags: Vec<String>,
    after: Vec<String>,
}

pub(super) fn named(test: &TestResult) -> Named<'_> {
    Named::new(&test.suite, &test.name, &test.file)
}

/// Each once.
pub(super) fn joined(parts: impl Iterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts.collect::<BTreeSet<_>>()).join(separator)
}

impl TestCommand {
    /// The runner may follow a launcher, such as `npx`, `uv run` or `python -m`.
    pub fn of(words: &[OsString], root: &Path) -> TestCommand {
        let texts: Option<Vec<&str>> = words.iter().map(|word| word.to_str()).collect();
        let texts = texts.unwrap_or_default();
        let found = texts.iter().enumerate().find_map(|(at, word)| {
            let (tool, length) = match (Path::new(word).file_stem()?.to_str()?, texts.get(at + 1).copied()) {
                // In `make pytest` or `npm run jest`, the word is the name of a script.
                _ if texts[..at].iter().any(|it| is_script_runner(it)) && !texts.contains(&"exec") => {
                    return None;
                }
                ("pytest", _) if Path::new(word).extension().is_none_or(|it| it == "exe") => {
                    (Tool::Pytest, 1)
                }
                ("playwright", Some("test")) => (Tool::Playwright, 2),
                ("jest", _) if !word.ends_with(".sh") => (Tool::Jest, 1),
                ("vitest", _) if !word.ends_with(".sh") => (Tool::Vitest, 1),
                ("go", Some("test")) => (Tool::Go, 2),
                ("nextest", Some("run" | "r")) => (Tool::Nextest, 2),
                ("mvn" | "mvnw", _) => (Tool::Maven, 1),
                ("gradle" | "gradlew", _) => (Tool::Gradle, 1),
                _ => return None,
            };
            Some((tool, at + length))
        });
        let start = found.map_or(words.len(), |(_, start)| start);
        let mut flags: Vec<String> = texts.iter().skip(start).map(|&word| word.to_owned()).collect();
        let after =
            flags.split_off(flags.iter().position(|it| it == "--" || it == "-args").unwrap_or(flags.len()));
        TestCommand {
            tool: found.map(|(tool, _)| tool),
            root: root.to_owned(),
            before: words[..start].to_vec(),
            flags,
            after,
        }
    }

    /// With fail-fast switched off: a pass on retry must not stand for tests that never ran.
    pub fn to_the_end(&self) -> Vec<OsString> {
        self.unstopped().words()
    }

    /// So that nothing is replayed from a cache.
    pub fn uncached(&self) -> Vec<OsString> {
        self.clone().with((self.tool == Some(Tool::Go)).then_some("-count=1")).words()
    }

    /// The whole command once more.
    pub fn again(&self, round: u32) -> Vec<OsString> {
        self.unstopped().keeping_artifacts(round).words()
    }

    /// Commands that run only `failed`. None where that cannot be asked for, or would leave other tests unrun.
    pub fn only(
        &self,
        failed: &[&TestResult],
        all: &[TestResult],
        ran_all: bool,
        round: u32,
        scratch: &Path,
    ) -> anyhow::Result<Option<Vec<Vec<OsString>>>> {
        let (command, tests) =
            (self.unstopped().keeping_artifacts(round), || failed.iter().map(|it| named(it)));
        let jvm = |separator| tests().map(|it| it.jvm_filter(separator)).collect::<Option<BTreeSet<_>>>();
        // A threshold is judged on all the tests, and a partial run would overwrite the figures.
        let measures_coverage =
            |word: &String| word.starts_with("--cov") || word.starts_with("--collectCoverage");
        let one = match self.tool {
            _ if self.flags.iter().any(measures_coverage) => None,
            Some(Tool::Pytest) => {
                // Paths in the command would select their tests beside any ids, so pytest's own list is used.
                let ids: serde_json::Map<_, _> =
                    tests().flat_map(|it| it.pytest_ids()).map(|id| (id, true.into())).collect();
                std::fs::create_dir_all(scratch.join("v/cache"))?;
                std::fs::write(scratch.join("v/cache/lastfailed"), serde_json::to_vec(&ids)?)?;
                let cache = format!("cache_dir={}", scratch.display());
                let shards = ["--splits", "--group", "--shard-id", "--num-shards"];
                Some(command.without(&shards).with(["-p", "cacheprovider", "-o", &cache, "--last-failed"]))
            }
            Some(Tool::Playwright) => {
                let patterns =
                    failed.iter().map(|test| named(test).playwright_pattern(test.variant.as_deref()));
                let grep = format!("--grep=/{}/", joined(patterns, "|"));
                Some(command.without(&["--shard", "--grep", "-g"]).with([grep]))
            }
            Some(tool @ (Tool::Jest | Tool::Vitest)) => {
                let titles =
                    format!("--testNamePattern={}", joined(tests().map(|it| it.jest_pattern()), "|"));
                let file = |test: Named<'_>| {
                    let name = test.file?.rsplit('/').next().filter(|name| !name.starts_with('-'))?;
                    Some(if tool == Tool::Jest { escape(name) } else { name.to_owned() })
                };
                let command = command.without(&["--shard", "--testNamePattern", "-t"]);
                // A file would add to the paths that the command names, and not narrow them.
                let names_none = command.flags.iter().all(|word| word.starts_with('-') || word == "run");
                let files = tests().map(file).collect::<Option<BTreeSet<_>>>().filter(|_| names_none);
                Some(command.with([titles]).with(files.unwrap_or_default()))
            }
            Some(Tool::Go) => {
                let words = |flags| TestCommand { flags, ..command.clone() }.words();
                let runs = go::reruns(&command.flags, failed, all, &self.root);
                return Ok(runs.map(|runs| runs.into_iter().map(words).collect()));
            }
            Some(Tool::Nextest) => {
                let filter = joined(tests().map(|it| it.nextest_filter()), " | ");
                Some(
                    command
                        .without(&["-E", "--filterset", "--filter-expr", "--partition"])
                        .with(["-E", &filter]),
                )
            }
            Some(Tool::Maven) if ran_all || self.is_one_surefire_run() => jvm('#').map(|filters| {
                let tests = format!("-Dtest={}", joined(filters.into_iter(), ","));
                command.with([&tests, "-Dsurefire.failIfNoSpecifiedTests=false"])
            }),
            Some(Tool::Gradle)
                if ran_all
                    && self
                        .flags
                        .iter()
                        .rfind(|it| !it.starts_with('-'))
                        .is_some_and(|it| it.to_lowercase().ends_with("test")) =>
            {
                jvm('.').map(|filters| {
                    command.without(&["--tests"]).with(filters.iter().map(|it| format!("--tests={it}")))
                })
            }
            _ => None,
        };
        Ok(one.map(|command| vec![command.words()]))
    }

    /// Maven stops at the first module or phase with a failure, so later ones have run no test.
    fn is_one_surefire_run(&self) -> bool {
        let is_plain = |word: &String| {
            ["clean", "test"].contains(&word.as_str())
                || word.starts_with('-') && !word.starts_with("-f") && !word.starts_with("--file")
        };
        let pom = std::fs::read_to_string("pom.xml").unwrap_or_default();
        let may_stop = |text: &str| {
            ["<module>", "<subproject>", "<execution>", "skipAfterFailureCount"]
                .iter()
                .any(|it| text.contains(it))
        };
        !pom.is_empty() && !may_stop(&pom) && self.flags.iter().all(|word| is_plain(word) && !may_stop(word))
    }

    fn unstopped(&self) -> TestCommand {
        let mut command = self.clone();
        match self.tool {
            Some(Tool::Pytest) => command.with(["--maxfail=0"]),
            Some(Tool::Go) => command.with(["-failfast=false"]),
            Some(Tool::Jest | Tool::Vitest) => {
                let is_bail = |word: &String| ["--bail", "-b"].contains(&word.as_str());
                if let Some(at) = command.flags.iter().position(is_bail) {
                    let has_count = command.flags.get(at + 1).is_some_and(|it| it.parse::<u32>().is_ok());
                    command.flags.drain(at..=at + usize::from(has_count));
                }
                command.without(&["--bail"]).with(["--bail=0"])
            }
            Some(Tool::Nextest) => {
                command
                    .flags
                    .retain(|it| !["--fail-fast", "--ff", "--no-fail-fast", "--nff"].contains(&it.as_str()));
                command.without(&["--max-fail"]).with(["--no-fail-fast"])
            }
            _ => command,
        }
    }

    /// Playwright empties its output folder, where the first run's traces are.
    fn keeping_artifacts(self, round: u32) -> TestCommand {
        if self.tool != Some(Tool::Playwright) {
            return self;
        }
        let folder =
            take(&mut self.flags.clone(), &["--output"]).unwrap_or_else(|| "test-results".to_owned());
        self.without(&["--output"]).with([format!("--output={folder}/retry-{round}")])
    }

    fn with(mut self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> TestCommand {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    fn without(mut self, flags: &[&str]) -> TestCommand {
        take(&mut self.flags, flags);
        self
    }

    fn words(self) -> Vec<OsString> {
        self.before.into_iter().chain(self.flags.into_iter().chain(self.after).map(OsString::from)).collect()
    }
}

fn is_script_runner(word: &str) -> bool {
    ["make", "just", "task", "npm", "tox", "nox", "cd"].contains(&word)
}

/// Removes each of these flags with its value, and returns the last value.
pub(super) fn take(words: &mut Vec<String>, flags: &[&str]) -> Option<String> {
    let (mut last, mut rest) = (None, std::mem::take(words).into_iter());
    while let Some(word) = rest.next() {
        match word.split_once('=') {
            Some((flag, value)) if flags.contains(&flag) => last = Some(value.to_owned()),
            None if flags.contains(&word.as_str()) => last = rest.next(),
            _ => words.push(word),
        }
    }
    last
}

/// Each value is quoted, and is put in once, so that a test's name is never read as the shell's or the template's.
pub fn from_template(template: &str, failed: &[&TestResult]) -> anyhow::Result<Vec<OsString>> {
    let each = |part: fn(&TestResult) -> Option<&str>| {
        shell_line(failed.iter().filter_map(|it| part(it)).collect::<BTreeSet<_>>())
    };
    let placeholder = regex::Regex::new(r"\{(names|files|suites|pattern)\}").expect("it is constant");
    ensure!(
        cfg!(unix) || !placeholder.is_match(template),
        "--retry-command has placeholders only on Linux and macOS"
    );
    let line = placeholder.replace_all(template, |found: &regex::Captures<'_>| match &found[1] {
        "names" => each(|test| Some(&test.name)),
        "files" => each(|test| test.file.as_deref()),
        "suites" => each(|test| Some(&test.suite)),
        _ => shell_line([joined(failed.iter().map(|test| escape(&test.name)), "|")]),
    });
    let shell = if cfg!(unix) { ["sh", "-c"] } else { ["cmd", "/C"] };
    Ok(shell.into_iter().chain([&*line]).map(OsString::from).collect())
}

#[cfg(test)]
mod tests {
    use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence};
    use flakeline_reports::SUBTEST_FAILED;

    use super::*;

    fn test(suite: &str, name: &str, file: &str, outcome: AttemptOutcome) -> TestResult {
        let attempts = [Attempt::bare(outcome, 1)].into();
        TestResult {
            suite: suite.into(),
            name: name.into(),
            file: Some(file.into()),
            attempts,
            ..TestResult::default()
        }
    }

    fn retry(line: &str, all: &[TestResult], ran_all: bool) -> Option<String> {
        let failed: Vec<_> =
            all.iter().filter(|it| it.attempts[0].outcome == AttemptOutcome::Failed).collect();
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        let commands = TestCommand::of(&words, Path::new("nowhere"))
            .only(&failed, all, ran_all, 1, Path::new("unused"))
            .unwrap()?;
        Some(
            commands
                .iter()
                .map(|words| words.join(" ".as_ref()).into_string().unwrap())
                .collect::<Vec<_>>()
                .join("; "),
        )
    }

    #[test]
    fn each_runner_is_asked_for_the_failed_test_and_for_no_early_stop() {
        let failed = |suite, name, file| [test(suite, name, file, AttemptOutcome::Failed)];
        let js = failed("a.test.js › cart", "adds", "web/a.test.js");
        let pattern = r"--testNamePattern=^\s*cart (?:> )?adds\s*$";
        assert_eq!(
            retry("npx jest --bail 2 --shard 1/2 -t x", &js, false).unwrap(),
            format!(r"npx jest --bail=0 {pattern} a\.test\.js")
        );
        assert_eq!(
            retry("pnpm exec vitest run --bail=1", &js, false).unwrap(),
            format!("pnpm exec vitest run --bail=0 {pattern} a.test.js")
        );
        assert_eq!(retry("jest unit/", &js, false).unwrap(), format!("jest unit/ --bail=0 {pattern}"));
        assert_eq!(
            retry(
                "cargo nextest run --fail-fast -E all() -- --exact",
                &failed("shop", "cart::adds", "a.rs"),
                false
            )
            .unwrap(),
            "cargo nextest run --no-fail-fast -E (binary_id(=shop) & test(=cart::adds)) -- --exact"
        );
        let java = failed("shop.CartTest", "adds()", "CartTest.java");
        assert_eq!(
            retry("./gradlew test -q", &java, true).unwrap(),
            "./gradlew test -q --tests=shop.CartTest.adds"
        );
        assert!(retry("mvn verify", &java, true).unwrap().contains("-Dtest=shop.CartTest#adds"));
        for line in [
            "./gradlew test",
            "mvn verify",
            "make pytest",
            "npm run jest",
            "sh pytest.sh",
            "pytest --cov=src",
        ] {
            assert_eq!(retry(line, &java, false), None, "{line}");
        }
    }

    #[test]
    fn go_runs_each_package_apart_and_skips_only_subtests_that_passed() {
        let (failed, passed) = (AttemptOutcome::Failed, AttemptOutcome::Passed);
        let all = [
            ("a", "TestA", failed),
            ("a", "TestA/x", passed),
            ("a", "TestA/y", failed),
            ("a", "TestB", passed),
            ("b", "TestB", failed),
        ];
        let mut all = all.map(|(package, name, outcome)| test(package, name, "a_test.go", outcome));
        let by_itself = retry("go test -run Test/unit .", &all[..3], false).unwrap();
        assert_eq!(by_itself, "go test a -failfast=false -count=1 -run=^TestA$/unit");
        all[0].attempts[0] =
            Attempt::failed(1, Evidence { message: SUBTEST_FAILED.into(), ..Evidence::default() });
        assert_eq!(
            retry("go test -json -tags e2e -coverprofile=c.out ./... -args -x", &all, false).unwrap(),
            "go test a -json -tags e2e -failfast=false -count=1 -run=^TestA$ -skip=^TestA$/^x$ -args -x; \
             go test b -json -tags e2e -failfast=false -count=1 -run=^TestB$ -args -x"
        );
    }

    #[cfg(unix)]
    #[test]
    fn a_name_stays_one_word_in_a_template() {
        let hostile = test("s", "a'; {files} $(b)", "f", AttemptOutcome::Failed);
        assert_eq!(from_template("t {names} {files}", &[&hostile]).unwrap()[2], r"t 'a'\''; {files} $(b)' f");
    }
}
