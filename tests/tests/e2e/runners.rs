//! Real runners through `flakeline run`: a flake is learned and excused, and nothing else is.

use flakeline_tests::runners::{Runner, Sample};
use flakeline_tests::{Output, Stack, run};
use serde_json::{Value, json};

struct Project {
    runner: Runner,
    /// The runner's flag for one retry. Without one, the job is run again.
    retry: Option<&'static str>,
    flaky: &'static str,
    total: &'static str,
    file: &'static str,
    /// A file that does not compile or import, and a flag that lets the other tests run all the same.
    broken: (&'static str, &'static str, &'static str),
}

#[tokio::test]
async fn pytest() {
    judge(Project {
        runner: Runner::Pytest,
        retry: Some("--reruns=1"),
        flaky: "test_flaky",
        total: "test_total",
        file: "tests/test_cart.py",
        broken: ("tests/test_pay.py", "import no_such_module\n", "--continue-on-collection-errors"),
    })
    .await;
}

#[tokio::test]
async fn playwright() {
    judge(Project {
        runner: Runner::Playwright,
        retry: Some("--retries=1"),
        flaky: "flaky",
        total: "total",
        file: "e2e/cart.spec.js",
        broken: ("e2e/pay.spec.js", "import './no-such-module.js';\n", ""),
    })
    .await;
}

#[tokio::test]
async fn go_test() {
    judge(Project {
        runner: Runner::Go,
        retry: None,
        flaky: "TestFlaky",
        total: "TestTotal",
        file: "cart/cart_test.go",
        broken: ("pay/pay_test.go", "package pay\n\nvar fee int = \"free\"\n", ""),
    })
    .await;
}

#[tokio::test]
async fn maven_surefire() {
    judge(Project {
        runner: Runner::Maven,
        retry: Some("-Dsurefire.rerunFailingTestsCount=1"),
        flaky: "flaky",
        total: "total",
        file: "src/test/java/shop/CartTest.java",
        broken: ("src/test/java/shop/PayTest.java", "class PayTest { int fee = \"free\"; }\n", ""),
    })
    .await;
}

async fn judge(project: Project) {
    let (stack, sample) = tokio::join!(Stack::embedded(""), Sample::new(project.runner));
    let job = async |flags: &str, runner_flags: &str, failures: u32, regression: bool| {
        let line = format!("run --json --ran-all {flags} {} {runner_flags}", project.runner.arguments());
        let mut client = stack.client();
        sample.enter(&mut client, failures).envs(regression.then_some(("REGRESSION", "1")));
        run(client.args(line.split_whitespace())).await
    };

    job("--run-id 10", "", 0, false).await.exits(0);
    // The same report, as enough other runs that its tests are no longer new.
    for run in 11..=14 {
        let report = project.runner.arguments().split(' ').nth(1).unwrap();
        let line = format!("upload {report} --run-id {run} --commit c{run}");
        flakeline_tests::run(sample.enter(&mut stack.client(), 0).args(line.split(' '))).await.exits(0);
    }
    if let Some(retry) = project.retry {
        assert_eq!(blocking(&job("", retry, 1, false).await.exits(0)), json!({project.flaky: false}));
    } else {
        assert_eq!(blocking(&job("--run-id 1", "", 1, false).await.exits(1)), json!({project.flaky: true}));
        job("--run-id 1 --attempt 2", "", 0, false).await.exits(0);
    }
    // Waits for the scorer, which a green run does not.
    let flaky = flakeline_tests::eventually("the proof", async || {
        stack.flakeline("tests --json --repo acme/shop --state flaky").await.json().get(0).cloned()
    })
    .await;
    assert_eq!(
        [&flaky["name"], &flaky["file"], &flaky["owner"]],
        [project.flaky, project.file, "@acme/cart"]
    );
    if project.runner == Runner::Pytest {
        // A retried attempt leaves no error in pytest's report, so the signature comes from a re-run of the job.
        job("--run-id 2", "", 1, false).await.exits(1);
    }
    stack.flakeline(&format!("quarantine add {} --repo acme/shop", project.flaky)).await.exits(0);

    sample.commit("Round totals");
    assert_eq!(blocking(&job("--pr 1", "", 1, false).await.exits(0)), json!({project.flaky: false}));

    sample.commit("Round totals down");
    let regressed = job("--pr 2", "", 1, true).await.exits(1);
    assert_eq!(blocking(&regressed), json!({project.flaky: false, project.total: true}));

    // The last run's reports are still there, and must not count.
    let (file, code, keep_going) = project.broken;
    sample.write(file, code);
    sample.commit("Add payments");
    let broken = job("--pr 3", keep_going, 1, false).await.exits(1);
    assert_ne!(broken.json()["obstacles"], json!([]));
    assert_eq!(blocking(&broken).get(project.total), None);
}

/// For each test that failed an attempt, whether it blocks.
pub fn blocking(output: &Output) -> Value {
    let verdict = output.json();
    let failures = verdict["failures"].as_array().unwrap().iter();
    failures.map(|failure| (failure["name"].as_str().unwrap(), failure["blocking"].clone())).collect()
}
