//! `inspect` on the formats other than JUnit, each at two sizes.

use flakeline_tests::{client_binary, command, run, scratch};

use crate::report::{Timings, figure};

const CASES_IN_SUITE: usize = 20;

/// A report's parts. `SUITE` and `NAME` stand for a number of each.
struct Format {
    name: &'static str,
    file: [&'static str; 2],
    suite: [&'static str; 2],
    case: &'static str,
    between: &'static str,
}

const FORMATS: [Format; 10] = [
    Format {
        name: "Playwright JSON",
        file: [r#"{"config": {"rootDir": "/ci/e2e"}, "suites": ["#, r#"], "errors": []}"#],
        suite: [r#"{"title": "cartSUITE.spec.ts", "file": "cartSUITE.spec.ts", "specs": ["#, "]}"],
        case: r#"{"title": "adds item NAME", "ok": true, "tags": [], "file": "cartSUITE.spec.ts", "line": 5, "tests": [{"timeout": 30000, "projectName": "webkit", "expectedStatus": "passed", "status": "expected", "results": [{"workerIndex": 0, "status": "passed", "duration": 12, "errors": [], "stdout": [], "stderr": [], "retry": 0, "startTime": "2027-01-04T10:00:00.000Z", "attachments": []}]}]}"#,
        between: ",",
    },
    Format {
        name: "Jest JSON",
        file: [r#"{"numTotalTestSuites": 1, "success": true, "testResults": ["#, "]}"],
        suite: [r#"{"name": "/ci/src/cartSUITE.test.js", "status": "passed", "assertionResults": ["#, "]}"],
        case: r#"{"ancestorTitles": ["cart"], "fullName": "cart adds item NAME", "title": "adds item NAME", "status": "passed", "duration": 12, "failureMessages": [], "invocations": 1, "location": null}"#,
        between: ",",
    },
    Format {
        name: "CTRF",
        file: [
            r#"{"reportFormat": "CTRF", "results": {"tool": {"name": "cypress"}, "summary": {}, "tests": ["#,
            "]}}",
        ],
        suite: ["", ""],
        case: r#"{"name": "adds item NAME", "suite": ["cart"], "filePath": "e2e/cartSUITE.cy.ts", "status": "passed", "duration": 12}"#,
        between: ",",
    },
    Format {
        name: "go test -json",
        file: ["", ""],
        suite: ["", "{\"Action\":\"pass\",\"Package\":\"example.com/shop/cartSUITE\",\"Elapsed\":1}\n"],
        case: r#"{"Time":"2027-01-04T10:00:00Z","Action":"run","Package":"example.com/shop/cartSUITE","Test":"TestAddsNAME"}
{"Time":"2027-01-04T10:00:00Z","Action":"output","Package":"example.com/shop/cartSUITE","Test":"TestAddsNAME","Output":"=== RUN   TestAddsNAME\n"}
{"Time":"2027-01-04T10:00:00Z","Action":"output","Package":"example.com/shop/cartSUITE","Test":"TestAddsNAME","Output":"--- PASS: TestAddsNAME (0.01s)\n"}
{"Time":"2027-01-04T10:00:00Z","Action":"pass","Package":"example.com/shop/cartSUITE","Test":"TestAddsNAME","Elapsed":0.01}
"#,
        between: "",
    },
    Format {
        name: "go test -v",
        file: ["", ""],
        suite: ["", "PASS\nok  \texample.com/shop/cartSUITE\t0.2s\n"],
        case: "=== RUN   TestAddsNAME\n--- PASS: TestAddsNAME (0.01s)\n",
        between: "",
    },
    Format {
        name: "TRX",
        file: [r#"<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010">"#, "</TestRun>"],
        suite: ["", ""],
        case: r#"<Results><UnitTestResult testId="NAME" testName="Shop.CartSUITE.AddsNAME" duration="00:00:00.0120000" outcome="Passed" /></Results><TestDefinitions><UnitTest id="NAME"><TestMethod className="Shop.CartSUITE" name="AddsNAME" /></UnitTest></TestDefinitions>"#,
        between: "\n",
    },
    Format {
        name: "NUnit 3",
        file: [r#"<test-run result="Passed">"#, "</test-run>"],
        suite: [
            r#"<test-suite type="TestFixture" fullname="Shop.CartSUITE" result="Passed">"#,
            "</test-suite>",
        ],
        case: r#"<test-case name="AddsNAME" fullname="Shop.CartSUITE.AddsNAME" classname="Shop.CartSUITE" result="Passed" duration="0.012" />"#,
        between: "\n",
    },
    Format {
        name: "xUnit.net",
        file: [r#"<assemblies><assembly name="Shop.dll">"#, "</assembly></assemblies>"],
        suite: [r#"<collection name="CartSUITE">"#, "</collection>"],
        case: r#"<test name="Shop.CartSUITE.AddsNAME" type="Shop.CartSUITE" method="AddsNAME" result="Pass" time="0.012" />"#,
        between: "\n",
    },
    Format {
        name: "TestNG",
        file: [
            r#"<testng-results><suite name="Shop"><test name="unit">"#,
            "</test></suite></testng-results>",
        ],
        suite: [r#"<class name="shop.CartSUITE">"#, "</class>"],
        case: r#"<test-method name="addsNAME" status="PASS" duration-ms="12" started-at="2027-01-04T10:00:00 UTC"/>"#,
        between: "\n",
    },
    Format {
        name: "Bazel's build events",
        file: [
            "{\"id\":{\"started\":{}},\"started\":{}}\n",
            "\n{\"id\":{\"buildFinished\":{}},\"finished\":{\"exitCode\":{\"name\":\"SUCCESS\"}},\"lastMessage\":true}\n",
        ],
        suite: ["", ""],
        case: r#"{"id":{"testResult":{"label":"//cartSUITE:addsNAME","run":1,"shard":1,"attempt":1}},"testResult":{"status":"PASSED","testAttemptDuration":"0.012s"}}"#,
        between: "\n",
    },
];

impl Format {
    fn report(&self, cases: usize) -> String {
        let suite = |suite: usize| {
            let numbers = suite * CASES_IN_SUITE..(suite + 1) * CASES_IN_SUITE;
            let cases: Vec<_> =
                numbers.map(|number| self.case.replace("NAME", &number.to_string())).collect();
            self.suite.join(&cases.join(self.between)).replace("SUITE", &suite.to_string())
        };
        self.file.join(&(0..cases / CASES_IN_SUITE).map(suite).collect::<Vec<_>>().join(self.between))
    }
}

pub async fn measure() {
    let dir = scratch();
    let path = dir.path().join("report");
    for format in FORMATS {
        let mut medians = Vec::new();
        for cases in [100_000, 1_000_000] {
            std::fs::write(&path, format.report(cases)).expect("a file");
            let passed = format!("{cases} passed");
            let inspect = async |_| {
                drop(run(command(client_binary()).arg("inspect").arg(&path)).await.exits(0).says(&passed))
            };
            medians.push(Timings::of(3, inspect).await.percentile(50));
        }
        let (tenth, whole) = (medians[0], medians[1]);
        figure(
            format.name,
            format!(
                "100,000 cases {tenth:.0?}; a million {whole:.2?} ({:.1}x)",
                whole.div_duration_f64(tenth)
            ),
        );
    }
}
