//! TRX, NUnit and xUnit.net.

use crate::{assert_error, assert_stopped, edited, evidence, fixture, outcomes, read};

#[test]
fn trx_results_take_their_class_from_their_definition() {
    let reading = read(fixture::TRX);
    assert_eq!(outcomes(&reading), ["Adds(\"é 🛒\") passed", "GiftCards skipped", "Totals failed"]);
    assert!(reading.results.iter().all(|result| result.suite == "Shop.CartTests"));
    assert_eq!(reading.results[0].tags, ["smoke"]);
    let kept = evidence(&reading.results[2]);
    assert_eq!((&*kept.error_type, &*kept.worker, &*kept.output), ("Shop.SumException", "w2", "summing"));
    assert_eq!(kept.attachments[0].path, "w2/totals.png");
}

#[test]
fn a_trx_outcome_that_is_not_known_to_be_good_is_a_failure() {
    for outcome in ["outcome='Timeout'", "outcome='NotRunnable'", "outcome='Aborted'", "outcome='New'", ""] {
        let reading =
            read(&format!("<TestRun><Results><UnitTestResult testName='a' {outcome}/></Results></TestRun>"));
        assert_eq!(outcomes(&reading), ["a failed"]);
    }
}

#[test]
fn trx_rows_stand_for_their_parent_unless_only_it_failed() {
    let with = |row| {
        let inner =
            format!("<InnerResults><UnitTestResult testName='a (1)' outcome='{row}'/></InnerResults>");
        outcomes(&read(&format!(
            "<TestRun><UnitTestResult testName='a' outcome='Failed'>{inner}</UnitTestResult></TestRun>"
        )))
    };
    assert_eq!(with("Failed"), ["a (1) failed"]);
    assert_eq!(with("Passed"), ["a (1) passed", "a failed"]);
}

#[test]
fn a_trx_run_can_fail_beside_its_tests() {
    let with = |from, to| read(&edited(fixture::TRX, from, to));
    assert_error(&with("Totals [FAIL]", "Test host process crashed"), "host process crashed");
    assert_error(&with(r#"failed="1""#, r#"failed="2""#), "the header counts 2");
    assert_stopped(&with(r#"Summary outcome="Failed""#, r#"Summary outcome="Aborted""#), "Aborted");
    assert_error(&read("<TestRun><ResultSummary outcome='Failed'/></TestRun>"), "no test failed");
}

#[test]
fn an_nunit_fixture_keeps_its_arguments_and_categories() {
    let reading = read(fixture::NUNIT);
    assert_eq!(outcomes(&reading), ["Adds(é 🛒) passed", "GiftCards skipped", "Totals failed"]);
    assert!(
        reading.results.iter().all(|result| result.suite == "Shop.CartTests(1)" && result.tags == ["smoke"])
    );
    assert_eq!(evidence(&reading.results[2]).attachments[0].path, "/ci/totals.png");
}

#[test]
fn an_nunit_suite_can_fail_beside_its_tests() {
    let with = |from, to| read(&edited(fixture::NUNIT, from, to));
    assert_error(&with(r#"site="Child""#, r#"site="TearDown""#), "Shop.CartTests(1): ");
    assert_stopped(&with(r#"label="Ignored""#, r#"label="Cancelled""#), "cancelled");
    assert_stopped(
        &with("<properties>", "<setting name='StopOnError' value='True'/><properties>"),
        "stoponerror",
    );
    let unloaded = "<test-run><test-suite type='Assembly' name='a.dll' result='Failed' label='Invalid'>\
                    <reason><message>not found</message></reason></test-suite></test-run>";
    assert_eq!(read(unloaded).errors, ["a.dll: not found"]);
}

#[test]
fn xunit_keeps_traits_places_and_cleanup_errors() {
    let reading = read(fixture::XUNIT);
    assert_eq!(outcomes(&reading), ["Adds(é 🛒) passed", "GiftCards skipped", "Totals failed"]);
    let first = &reading.results[0];
    assert_eq!((first.file.as_deref(), first.line), (Some("C:/ci/CartTests.cs"), Some(5)));
    assert_eq!(first.tags, ["smoke", "Area=cart"]);
    let cleanup = "<errors><error type='test-class-cleanup'><failure><message>busy</message></failure></error></errors>";
    assert_error(&read(&edited(fixture::XUNIT, "<errors />", cleanup)), "test-class-cleanup: busy");
    assert_error(&read(&edited(fixture::XUNIT, r#"errors="0""#, r#"errors="1""#)), "Shop.dll: the header");
}
