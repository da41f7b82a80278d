//! Real Playwright runs in Chromium on pages that change: their labels, their evidence, and `flakeline heal`.

use flakeline_tests::runners::{Runner, Sample};
use flakeline_tests::{Output, Stack, command, eventually, run, run_patiently};
use serde::Deserialize;
use serde_json::{Value, json};

const CONFIG: &str = r#"export default {
  testDir: "app", workers: 1, timeout: 90000, expect: { timeout: 10000 },
  reporter: [["json", { outputFile: "report.json" }]],
  use: {
    trace: { mode: "on", screenshots: false, sources: false }, actionTimeout: Number(process.env.PATIENCE),
    launchOptions: { executablePath: process.env.CHROMIUM },
  },
};"#;

#[derive(Deserialize)]
struct Change {
    name: String,
    /// `renamed`, `removed` or `other`.
    change: String,
    step: String,
    before: String,
    after: String,
}

fn install(sample: &Sample) -> Vec<Change> {
    let lines = include_str!("../../scripts/page-changes.jsonl").lines();
    let changes: Vec<Change> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    let test = |(index, Change { name, step, .. }): (usize, &Change)| {
        format!(
            "test('{name}', async ({{ page }}) => {{\n  await page.goto('/{index}');\n  await page.{step};\n  \
             await expect(page).toHaveTitle('hit');\n}});\n"
        )
    };
    let tests: String = changes.iter().enumerate().map(test).collect();
    let imports = "import { expect } from '@playwright/test';\nimport { test } from '../app.js';\n";
    sample.write("app/shop.spec.js", &format!("{imports}{tests}"));
    sample.write("app.js", include_str!("../../scripts/app.js"));
    sample.write(
        "pages.json",
        &Value::from_iter(changes.iter().map(|it| json!([it.before, it.after]))).to_string(),
    );
    sample.write("playwright.config.js", CONFIG);
    sample.commit("Add the shop");
    changes
}

/// What `heal` proposes for a test.
fn replacements(healed: &Value, name: &str) -> usize {
    let is_about = |group: &&Value| {
        group["tests"].as_array().unwrap().contains(&json!(format!("app/shop.spec.js::{name}")))
    };
    let group = healed["locators"].as_array().unwrap().iter().find(is_about);
    group.unwrap_or_else(|| panic!("nothing about {name} in {healed}"))["replacements"]
        .as_array()
        .unwrap()
        .len()
}

#[tokio::test]
async fn page_changes_get_their_labels_and_renames_their_repairs() {
    let (stack, sample) = tokio::join!(Stack::embedded(""), Sample::new(Runner::Playwright));
    let changes = install(&sample);
    let client = async |line: &str, phase: &str, patience: &str| -> Output {
        let mut client = stack.client();
        sample.enter(&mut client, 0).env("PHASE", phase).env("PATIENCE", patience);
        run_patiently(client.args(line.split(' '))).await
    };
    let tests =
        |flags: &str| format!("run --json --server-timeout 90s {flags} {}", Runner::Playwright.arguments());
    client(&tests("--branch main"), "before", "30000").await.exits(0);

    sample.commit("Redesign the shop");
    let red = client(&tests("--pr 1"), "after", "1500").await.exits(1).json();
    for (name, label, words) in [
        ("test id renamed", "likely_test_bug", "getByTestId('checkout-pay')"),
        ("removed button", "likely_product_bug", "nothing on the page is like it"),
        ("backend down", "likely_environment_issue", "/api/stock: 503"),
        ("race", "unknown", "still loading"),
    ] {
        let failure = red["failures"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        let cited = failure["evidence"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["text"].as_str().unwrap().contains(words));
        assert!(cited.is_some_and(|it| it["source"].as_str().unwrap().contains("trace.zip")), "{failure:#}");
        assert_eq!((&failure["label"], &failure["blocking"]), (&json!(label), &json!(true)), "{failure:#}");
    }
    let bundle = eventually("the trace to be stored", async || {
        Some(client("bundle race", "", "").await.stdout).filter(|it| it.contains("## Browser trace"))
    });
    let bundle = bundle.await;
    assert!(
        bundle.contains("npx playwright test app/shop.spec.js") && bundle.contains("Redesign the shop"),
        "{bundle}"
    );
    assert_eq!(stack.sql("SELECT count() FROM failures WHERE details LIKE '%c00k1e%'").await, "0");

    let of_kind = |kind: &'static str| changes.iter().filter(move |it| it.change == kind);
    let healed = client("heal report.json --json", "", "").await.exits(0).json();
    let unaided = client("heal report.json --json --repo acme/other", "", "").await.exits(0).json();
    let offered = |healed: &Value, kind| {
        Vec::from_iter(of_kind(kind).map(|it| &it.name).filter(|it| replacements(healed, it) > 0))
    };
    println!(
        "without a green snapshot: {} renames and {:?} get a proposal",
        offered(&unaided, "renamed").len(),
        offered(&unaided, "removed")
    );
    for healed in [&healed, &unaided] {
        assert_eq!([offered(healed, "removed"), offered(healed, "other")].concat(), [""; 0]);
    }
    let patch = client("heal report.json", "", "").await.exits(0).says("likely product bug").stdout;
    sample.write("heal.patch", &patch);
    run(command("git").args(["apply", "heal.patch"]).current_dir(sample.dir())).await.exits(0);

    let trace = sample.dir().join("test-results/shop-race/trace.zip");
    std::fs::write(&trace, &std::fs::read(&trace).unwrap()[..200]).unwrap();
    client("gate report.json --pr 2", "", "").await.exits(1).says("trace.zip is skipped");

    let again =
        format!("{} --trace=off --grep-invert=removed|replaced|emptied|backend|race", tests("--pr 3"));
    let still_red = client(&again, "after", "10000").await.json()["failures"].clone();
    let names: Vec<_> = still_red.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    let renames = of_kind("renamed").count();
    println!("the first proposal mends {} of {renames} renames, and not {names:?}", renames - names.len());
    assert!(names.len() * 5 <= renames, "{patch}");
}
