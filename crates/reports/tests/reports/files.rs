//! Finding files, and reading several.

use std::fs;
use std::path::Path;

use flakeline_reports::{MAX_FILE_BYTES, Options, find, read};
use tempfile::TempDir;

use crate::{edited, fixture};

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn found(folder: &Path, patterns: &[&str]) -> Vec<String> {
    let patterns: Vec<_> = patterns.iter().map(|pattern| folder.join(pattern)).collect();
    let files = find(&patterns).unwrap();
    files.iter().map(|file| file.path.strip_prefix(folder).unwrap().display().to_string()).collect()
}

#[test]
fn a_folder_yields_its_reports_damaged_ones_too() {
    let folder = folder_of(&[
        (".last-run.json", r#"{"status": "failed"}"#),
        ("cut.json", r#"{"conf"#),
        ("damaged.json", "Killed\n"),
        ("empty.xml", ""),
        ("go.log", &format!("{}{}", "setting up\n".repeat(10_000), fixture::GO_TEXT)),
        ("list.json", "[1, 2]"),
        ("node_modules/x/junit.xml", fixture::JUNIT),
        ("notes.txt", "Tests run: 4"),
        ("package.json", r#"{"name": "shop", "config": {}}"#),
        ("pom.xml", "<project/>"),
        ("web/results", fixture::PLAYWRIGHT),
    ]);
    assert_eq!(
        found(folder.path(), &[""]),
        ["cut.json", "damaged.json", "empty.xml", "go.log", "web/results"]
    );
}

#[test]
fn every_format_is_found_in_a_folder() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let reading = read(&find(&[fixtures]).unwrap(), &Options::default());
    assert_eq!(reading.sources.len(), fixture::ALL.len());
    assert!(reading.sources.windows(2).all(|pair| pair[0].results.end == pair[1].results.start));
    assert_eq!(reading.sources.last().unwrap().results.end, reading.results.len());
}

#[test]
fn globs_match_each_file_once_and_say_where_they_looked() {
    let folder = folder_of(&[("a/out/1.xml", ""), ("a/b/out/2.xml", ""), ("a/[x].xml", "")]);
    assert_eq!(found(folder.path(), &["*/out/*.xml", "**/out/*.xml"]), ["a/out/1.xml", "a/b/out/2.xml"]);
    assert_eq!(found(folder.path(), &["a/[x].xml"]), ["a/[x].xml"]);
    let message = find(&[folder.path().join("a/*.trx")]).unwrap_err().to_string();
    assert!(message.ends_with(&format!("looked in {}", folder.path().join("a").display())), "{message}");
}

#[test]
fn one_bad_file_loses_no_other() {
    let folder = folder_of(&[("good.xml", fixture::JUNIT), ("huge.xml", "")]);
    fs::File::create(folder.path().join("huge.xml")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    let reading = read(&find(&[folder.path()]).unwrap(), &Options::default());
    assert_eq!(reading.results.len(), 4);
    assert!(reading.unreadable[0].to_string().contains("huge.xml: the file is larger than the limit"));
}

#[test]
fn paths_in_suites_are_relative_to_the_checkout() {
    let junit = "<testsuites name='vitest tests'><testcase classname='src/a.test.ts' name='a'/></testsuites>";
    let elsewhere = edited(fixture::PLAYWRIGHT, "/ci/shop/e2e", "/container/web/e2e");
    let folder = folder_of(&[
        ("web/src/a.test.ts", ""),
        ("web/e2e/cart.spec.ts", ""),
        ("web/out/junit.xml", junit),
        ("web/out/playwright.json", &elsewhere),
    ]);
    let options = Options { root: folder.path().into(), ..Options::default() };
    let reading = read(&find(&[folder.path().join("web/out")]).unwrap(), &options);
    assert_eq!(
        [&reading.results[0].suite, &reading.results[1].suite],
        ["web/src/a.test.ts", "web/e2e/cart.spec.ts › cart"]
    );
}
