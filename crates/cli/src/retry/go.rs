//! The flags of `go test` that run a package's failed tests again.

use std::collections::BTreeSet;
use std::path::Path;

use flakeline_core::selector::escape;
use flakeline_core::upload::{Outcome, TestResult};
use flakeline_reports::SUBTEST_FAILED;

use super::command::{joined, named, take};
use super::evidence;

/// Those whose value may be the next word, which would otherwise look like a package.
const VALUED: &str = "C asmflags bench benchtime blockprofile blockprofilerate buildmode compiler covermode coverpkg \
    cpu cpuprofile exec gccgoflags gcflags installsuffix ldflags list memprofile memprofilerate mod modfile \
    mutexprofile mutexprofilefraction o outputdir overlay p parallel pgo pkgdir shuffle tags timeout toolexec trace vet";
const MAX_SKIP_BYTES: usize = 30_000;

/// A list of flags for each package. None where the command's own `-run` cannot be narrowed.
pub fn reruns(
    flags: &[String],
    failed: &[&TestResult],
    all: &[TestResult],
    root: &Path,
) -> Option<Vec<Vec<String>>> {
    let mut flags = flags.to_vec();
    let (own_run, own_skip) = (take(&mut flags, &["-run", "--run"]), take(&mut flags, &["-skip", "--skip"]));
    let below = own_run.as_deref().and_then(|it| Some(&it[it.find('/')?..])).unwrap_or_default();
    if !below.is_empty() && own_run.as_ref().is_some_and(|it| it.contains(['|', '(', '['])) {
        return None;
    }
    // The first run's profile is the whole one.
    take(&mut flags, &["-count", "--count", "-coverprofile", "--coverprofile"]);
    let mut is_value = false;
    flags.retain(|word| {
        let takes_value =
            word.starts_with('-') && VALUED.split_whitespace().any(|it| it == word.trim_start_matches('-'));
        std::mem::replace(&mut is_value, takes_value) || word.starts_with('-')
    });
    let folder = take(&mut flags, &["-C"]).map(|folder| format!("-C={folder}"));
    let of_package = |package: &str| {
        let failed: Vec<_> = failed.iter().copied().filter(|it| it.suite == package).collect();
        let (run, passed) = if has_test_main(&failed, root) {
            (own_run.clone(), None)
        } else {
            let parents = failed.iter().map(|it| format!("^{}${below}", escape(top(it))));
            (Some(joined(parents, "|")), needless(&failed, all))
        };
        let skip = Some(joined(own_skip.clone().into_iter().chain(passed), "|")).filter(|it| !it.is_empty());
        let own = [
            Some("-count=1".to_owned()),
            run.map(|it| format!("-run={it}")),
            skip.map(|it| format!("-skip={it}")),
        ];
        folder
            .clone()
            .into_iter()
            .chain([package.to_owned()])
            .chain(flags.clone())
            .chain(own.into_iter().flatten())
            .collect()
    };
    let packages: BTreeSet<_> =
        failed.iter().map(|it| it.suite.as_str()).filter(|it| !it.starts_with('-')).collect();
    Some(packages.into_iter().map(of_package).collect())
}

fn top(test: &TestResult) -> &str {
    test.name.split('/').next().unwrap_or_default()
}

/// A pattern for the subtests that passed. A failed subtest may have kept its parent from starting later ones, so
/// the parent runs again without these. One that failed by itself may be checking what they did, and keeps them.
fn needless(failed: &[&TestResult], all: &[TestResult]) -> Option<String> {
    let is_below = |test: &TestResult, parent: &TestResult| {
        test.name.strip_prefix(&*parent.name).is_some_and(|it| it.starts_with('/'))
    };
    let only_passes_it_on =
        |parent: &&&TestResult| evidence(parent).last().is_some_and(|it| it.message == SUBTEST_FAILED);
    let is_needless = |test: &&TestResult| {
        let mut parents = failed.iter().filter(|parent| is_below(test, parent)).peekable();
        parents.peek().is_some()
            && parents.all(|it| only_passes_it_on(&it))
            && !failed.iter().any(|it| is_below(it, test))
    };
    let passed = all
        .iter()
        .filter(|it| it.suite == failed[0].suite && matches!(it.outcome(), Outcome::Passed | Outcome::Flaky));
    Some(joined(passed.filter(is_needless).map(|it| named(it).go_pattern()), "|"))
        .filter(|it| (1..MAX_SKIP_BYTES).contains(&it.len()))
}

/// `TestMain` may check what all the tests left behind, and commonly does so only once they pass.
fn has_test_main(failed: &[&TestResult], root: &Path) -> bool {
    let Some(file) = failed.iter().find_map(|test| test.file.as_deref()) else { return false };
    let beside = root
        .join(file)
        .with_file_name("")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut sources = beside.filter(|path| path.to_string_lossy().ends_with("_test.go"));
    sources.any(|path| std::fs::read_to_string(path).is_ok_and(|code| code.contains("func TestMain(")))
}
