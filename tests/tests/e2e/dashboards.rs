//! Every query of the dashboards, on real ClickHouse and a real Prometheus that scrapes the services.

use flakeline_core::time::DAY;
use flakeline_tests::dashboards::panels;
use flakeline_tests::fakes::{Webhook, webhook};
use flakeline_tests::{Process, Stack, command, eventually, free_port, http_client, project_root, run, send};
use reqwest::Method;
use serde_json::{Value, json};

use crate::ci::{self, FAILED, PASSED, REPO, result};

/// What each answer holds, with `|` between columns and after each row. A series by day is summed first.
fn expected(title: &str) -> &'static str {
    match title {
        "Repository" => "acme/shop|",
        "Pass rate on the first try, on trunk" | "Pass rate by day" => "0.75|",
        "Red builds saved"
        | "Broken tests"
        | "Active leases"
        | "Awaiting approval"
        | "Ending within 3 days" => "1|",
        "Flaky tests" => "2|",
        "Overdue" => "0|",
        "Failures by day" => "3|0|3|",
        "Costliest flaky tests" => "|tests.cart|test_total||@acme/cart|1|",
        "Failures by label" => "known_flaky_test|3|",
        "The test" => "acme/shop|tests.cart|test_total||tests/test_cart.py|@acme/cart|",
        "Its state" => "flaky|0.8|1|active|@acme/cart|",
        "Executions by day" => "4|1|1|",
        "Duration" => "|0|0|",
        "Ways of failing" => "|2|true|",
        "Audit trail" => "quarantined|admin|",
        "Leases begun and ended" => "1|0|0|",
        "Debt by team" => "@acme/cart|1|0|1|",
        "Leases, the soonest to end first" => "|test_total||@acme/cart|active|",
        _ => panic!("nothing is expected of {title}"),
    }
}

fn holds(title: &str, value: f64) -> bool {
    match title {
        "Processes up" | "Wrong-label rate" => value == 1.0,
        "Dead letters since the last start" | "Consumer lag, in messages" => value == 0.0,
        "Tests by state" => value == 3.0,
        "Memory" => value > 1e6,
        _ => value > 0.0,
    }
}

async fn fill(stack: &Stack) -> String {
    ci::flake(stack, &["test_total", "test_tax"]).await;
    ci::on_trunk(stack, 7, &[result("test_fee", PASSED)]).await;
    ci::on_trunk(stack, 3, &[result("test_fee", FAILED)]).await;
    stack.flakeline(&format!("quarantine approve test_total --for 2d --repo {REPO}")).await.exits(0);
    stack.flakeline(&format!("feedback test_total wrong-label --repo {REPO}")).await.exits(0);
    assert_eq!(ci::gate(stack, "tests.cart", "test_total").await, 0);
    let counts =
        "SELECT (SELECT count() FROM v_verdicts), (SELECT count() FROM v_triage WHERE about = 'failure')";
    eventually("the verdict and its triage", async || (stack.sql(counts).await == "1\t6").then_some(()))
        .await;
    // What a replay leaves until parts are merged.
    stack.sql("SYSTEM STOP MERGES").await;
    for table in "results rosters catalogue uploads failures transitions states triage verdicts".split(' ') {
        stack.sql(&format!("INSERT INTO {table} SELECT * FROM {table}")).await;
    }
    ci::explain(stack, "test_total").await["test"]["id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn every_panel_shows_the_right_values() {
    let hook = Webhook::start();
    hook.change(|it| it.failing = Some(503));
    let stack = Stack::embedded(&format!(
        "webhooks.down = {{ url = '{}', secret = '{}' }}",
        hook.url(),
        webhook::SECRET
    ))
    .await;
    let (address, target) = (format!("127.0.0.1:{}", free_port()), stack.url().replace("http://", ""));
    let scrape =
        json!({"job_name": "flakeline", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    stack.write("prometheus.yml", json!({"scrape_configs": [scrape]}).to_string());
    let mut prometheus = command("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--web.listen-address",
        &address,
    ]);
    let _prometheus =
        Process::spawn(prometheus.current_dir(stack.dir()).as_std_mut(), &stack.dir().join("prometheus.log"));

    let test = fill(&stack).await;
    let (in_sql, in_promql): (Vec<_>, Vec<_>) =
        panels("acme%2Fshop", &test).into_iter().partition(|it| it.is_sql);
    for panel in in_sql {
        // The runs may straddle midnight.
        let query = panel.query.replace("toStartOfDay(at)", "toStartOfDay(min2(toUInt32(at), 0)::DateTime)");
        let answer =
            stack.sql(&format!("{query} SETTINGS readonly = 1")).await.replace(['\t', '\n'], "|") + "|";
        assert!(
            format!("|{answer}").contains(&format!("|{}", expected(&panel.title).trim_start_matches('|'))),
            "{}: {answer}",
            panel.title
        );
    }
    assert_eq!(stack.sql("SELECT count(), countIf(outcome != 'passed') FROM v_results").await, "21\t6");
    for hostile in
        panels("%27%20OR%201%3D1%20--", "%5C%27").iter().filter(|it| it.is_sql && it.title != "Repository")
    {
        assert!(!stack.sql(&hostile.query).await.contains("test_"), "{}", hostile.title);
    }

    // Far enough for the next count of tests.
    stack.advance(DAY);
    for panel in in_promql {
        eventually(&panel.title, async || {
            // A rate needs its counter to move between two scrapes.
            send(stack.anonymous(Method::GET, "/v1/tests")).await;
            if panel.query.contains("rate(") {
                ci::gate(&stack, "tests.other", "test_other").await;
            }
            let asked =
                http_client().get(format!("http://{address}/api/v1/query")).query(&[("query", &panel.query)]);
            let answer: Value = asked.send().await.ok()?.json().await.ok()?;
            let values = answer["data"]["result"]
                .as_array()?
                .iter()
                .map(|series| series["value"][1].as_str()?.parse::<f64>().ok());
            holds(&panel.title, values.reduce(|a, b| Some(a? + b?))??).then_some(())
        })
        .await;
    }
    assert!(!stack.metrics("all").await.contains("test_total"));
}

#[tokio::test]
async fn the_alert_rules_fire_when_they_should() {
    let folder = project_root().join("deploy/prometheus");
    run(command("promtool").args(["test", "rules", "alerts-test.yml"]).current_dir(&folder)).await.exits(0);
    run(command("promtool").args(["check", "config", "prometheus.yml"]).current_dir(&folder)).await.exits(0);
}
