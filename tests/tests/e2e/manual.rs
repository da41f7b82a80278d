//! The manual says what the code does.

use std::fs;

use flakeline_settings::Settings;
use flakeline_tests::project_root;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(project_root().join("docs").join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.to_owned())).collect()
}

fn settings(toml: &str) -> Settings {
    Settings::parse(toml).unwrap_or_else(|error| panic!("{error} in {toml}"))
}

#[test]
fn the_defaults_are_the_codes() {
    assert_eq!(
        format!("{:#?}", settings(&blocks("configuration.md", "toml")[0])),
        format!("{:#?}", settings(""))
    );
}

/// A refusal of an unknown key lists the known ones.
#[test]
fn every_key_is_there_and_every_example_is_valid() {
    let both = blocks("configuration.md", "toml");
    settings(&both[1]);
    let page = both.concat();
    let headings =
        page.lines().filter(|line| line.starts_with('[')).map(|line| line.split(' ').next().unwrap());
    for heading in headings.chain([""]) {
        let refusal = Settings::parse(&format!("{heading}\nnonsense = 1")).unwrap_err().to_string();
        let (_, known) = refusal.split_once("expected").unwrap_or_else(|| panic!("{refusal}"));
        for key in known.split('`').skip(1).step_by(2) {
            let is_there =
                [format!("\n{key} = "), format!("{key}]"), format!("[{key}."), format!("a {key}\n")];
            assert!(is_there.iter().any(|it| page.contains(it)), "{heading} lacks {key}");
        }
    }
}

#[test]
fn the_example_upload_is_one() {
    flakeline_core::upload::Upload::from_json(blocks("api.md", "json")[0].as_bytes()).unwrap();
}
