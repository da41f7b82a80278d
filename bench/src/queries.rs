//! The API's answers once a billion results are stored.

use flakeline_core::api::{GateBody, TestSummary};
use flakeline_core::gate::{self, Request};
use flakeline_core::time::DAY;
use flakeline_core::upload::Totals;
use flakeline_tests::dashboards::panels;
use flakeline_tests::{Stack, eventually};

use crate::Options;
use crate::load::{Pace, Sender};
use crate::report::{Timings, figure};
use crate::workload::{self, Body, POLICY, REPO, pack};

const STORED: u64 = 1_000_000_000;
/// So many go through the pipeline. The rest are copies of their rows, as other runs on earlier days.
const SENT: u64 = 100_000_000;
const RUNS: usize = 20;
const PAGES: [&str; 6] =
    ["/", "/tests", "/tests?search=invoice", "/tests/{id}", "/runs/{run}", "/quarantine"];

pub async fn run(options: &Options) {
    let mut reds = Vec::new();
    let uploads = workload::uploads(options.seed, 100_000, SENT).inspect(|upload| {
        if upload.run.pr.is_some() && Totals::of(&upload.results).failed > 0 {
            reds.insert(0, (Request::new(upload, gate::Options::default()), Body::of(upload)));
            reds.truncate(RUNS + 1);
        }
    });
    let bodies = pack(uploads);
    let stack = Stack::embedded(POLICY).await;
    let sender = Sender::new(&stack, "all");
    let results = sender.send(&bodies, Pace::ALL).await.results();
    figure("results stored", results);
    time_pages_and_panels(&stack, &sender, &reds[0].0.run.job_run().to_string()).await;
    copy_into_the_past(&stack, STORED.div_ceil(results) - 1).await;
    figure("results stored", stack.sql("SELECT sum(length(durations)) FROM results FINAL").await);

    let mut questions = Vec::new();
    for (request, body) in reds {
        let places = sender.upload(&body).await.places;
        questions.push(GateBody { request, places });
    }
    sender.send(&bodies[..1], Pace::ALL).await;
    let ask = async |run: usize| {
        drop(sender.post("/v1/gate", &questions[run % questions.len()]).await.bytes().await)
    };
    Timings::of(RUNS, ask).await.print("POST /v1/gate", 95);

    let list = format!("/v1/tests?repo={REPO}");
    let costly: Vec<TestSummary> =
        sender.get(&format!("{list}&sort=cost")).await.json().await.expect("tests");
    let filters = [
        "",
        "&state=quarantined",
        "&state=stable",
        "&state=new",
        "&sort=cost",
        "&leased=true&sort=expiry",
        "&search=invoice",
        "&owner=@acme/data",
        "&offset=50000",
    ];
    let fixed = filters.iter().map(|filter| format!("{list}{filter}"));
    let others =
        ["/v1/tests/{id}", "/v1/tests/{id}/bundle", "/v1/feedback", "/v1/runs/{run}"].map(str::to_owned);
    for path in fixed.chain(others) {
        let get = async |run: usize| {
            let path =
                path.replace("{run}", &questions[run % questions.len()].request.run.job_run().to_string());
            drop(sender.get(&path.replace("{id}", &costly[run].id.to_string())).await.bytes().await)
        };
        Timings::of(RUNS, get).await.print(&format!("GET {path}"), 95);
    }
}

async fn time_pages_and_panels(stack: &Stack, sender: &Sender, red_run: &str) {
    let costly: Vec<TestSummary> = sender.get("/v1/tests?sort=cost").await.json().await.expect("tests");
    for path in PAGES {
        let get = async |run: usize| {
            let path = path.replace("{id}", &costly[run].id.to_string()).replace("{run}", red_run);
            drop(sender.get(&path).await.bytes().await)
        };
        Timings::of(RUNS, get).await.print(&format!("page {path}"), 95);
    }
    for panel in panels("acme%2Fshop", &costly[0].id.to_string()).iter().filter(|panel| panel.is_sql) {
        Timings::of(RUNS, async |_| drop(stack.sql(&panel.query).await))
            .await
            .print(&format!("panel {}", panel.title), 95);
    }
}

async fn copy_into_the_past(stack: &Stack, copies: u64) {
    let cut = crate::workload::now() - DAY;
    for copy in 1..=copies {
        let renumbered = |column: &str| format!("cityHash64({column}, {copy}) AS {column}");
        let ids = [renumbered("upload"), renumbered("job_run")].join(", ");
        let tables =
            [("results", &ids), ("uploads", &ids), ("failures", &ids), ("triage", &renumbered("id"))];
        for (table, ids) in tables {
            stack
                .sql(&format!(
                    "INSERT INTO {table} SELECT * REPLACE (at - INTERVAL {copy} DAY AS at, {ids})
                FROM (SELECT * FROM {table} WHERE at > fromUnixTimestamp64Milli({}))",
                    cut.0
                ))
                .await;
        }
    }
    let is_idle = async || (stack.sql("SELECT count() FROM system.merges").await == "0").then_some(());
    eventually("ClickHouse to finish merging", is_idle).await;
}
