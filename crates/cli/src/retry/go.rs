//! The flags of `go test` that run a package's failed tests again.

use std::collections::BTreeSet;

use flakeline_core::upload::{Outcome, TestResult};

use super::command::{joined, named, take};

/// Those whose value may be the next word, which would otherwise look like a package.
const VALUED: &str = "C asmflags bench benchtime blockprofile blockprofilerate buildmode compiler covermode coverpkg \
    cpu cpuprofile exec gccgoflags gcflags installsuffix ldflags list memprofile memprofilerate mod modfile \
    mutexprofile mutexprofilefraction o outputdir overlay p parallel pgo pkgdir shuffle tags timeout toolexec trace vet";
const MAX_SKIP_BYTES: usize = 30_000;

/// A list of flags for each package. A failed subtest may have kept its parent from starting later ones, so the
/// parent runs again without those that passed.
pub fn reruns(flags: &[String], failed: &[&TestResult], all: &[TestResult]) -> Vec<Vec<String>> {
    let mut flags = flags.to_vec();
    let own_skip = take(&mut flags, &["-skip", "--skip"]);
    // The first run's profile is the whole one.
    take(&mut flags, &["-run", "--run", "-count", "--count", "-coverprofile", "--coverprofile"]);
    let mut is_value = false;
    flags.retain(|word| {
        let takes_value =
            word.starts_with('-') && VALUED.split_whitespace().any(|it| it == word.trim_start_matches('-'));
        std::mem::replace(&mut is_value, takes_value) || word.starts_with('-')
    });
    let folder = take(&mut flags, &["-C"]).map(|folder| format!("-C={folder}"));
    let top = |test: &TestResult| test.name.split('/').next().unwrap_or_default().to_owned();
    let of_package = |package: &str| {
        let parents: BTreeSet<_> = failed.iter().filter(|it| it.suite == package).map(|it| top(it)).collect();
        let passed = all
            .iter()
            .filter(|it| it.suite == package && it.name.contains('/') && parents.contains(&top(it)));
        let passed = passed.filter(|it| matches!(it.outcome(), Outcome::Passed | Outcome::Flaky));
        let passed = Some(joined(passed.map(|it| named(it).go_pattern()), "|"))
            .filter(|it| (1..MAX_SKIP_BYTES).contains(&it.len()));
        let skip = Some(joined(own_skip.clone().into_iter().chain(passed), "|")).filter(|it| !it.is_empty());
        let run =
            joined(parents.iter().map(|name| format!("^{}$", flakeline_core::selector::escape(name))), "|");
        let own = ["-count=1".to_owned(), format!("-run={run}")]
            .into_iter()
            .chain(skip.map(|it| format!("-skip={it}")));
        folder.clone().into_iter().chain([package.to_owned()]).chain(flags.clone()).chain(own).collect()
    };
    let packages: BTreeSet<_> =
        failed.iter().map(|it| it.suite.as_str()).filter(|it| !it.starts_with('-')).collect();
    packages.into_iter().map(of_package).collect()
}
