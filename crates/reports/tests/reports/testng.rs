use crate::{assert_error, assert_stopped, edited, fixture, outcomes, read};

#[test]
fn a_retried_skip_is_a_failed_attempt() {
    let reading = read(fixture::TESTNG);
    assert_eq!(outcomes(&reading), ["adds passed", "checksOut flaky", "giftCards skipped", "totals failed"]);
    assert_eq!(
        (reading.results[0].variant.as_deref(), &*reading.results[0].tags[0]),
        (Some("firefox"), "smoke")
    );
    assert_eq!(read(&edited(fixture::TESTNG, "firefox", "Surefire test")).results[0].variant, None);
}

#[test]
fn another_rows_pass_clears_nothing() {
    let other_row = edited(fixture::TESTNG, "shop.Card@4554617c", "cash");
    let not_retried = edited(fixture::TESTNG, r#"status="SKIP" retried="true""#, r#"status="FAIL""#);
    for text in [other_row, not_retried] {
        assert!(outcomes(&read(&text)).contains(&"checksOut failed".to_owned()));
    }
}

#[test]
fn a_failed_configuration_is_an_error_and_a_skipped_dependent_a_stop() {
    let broken = edited(fixture::TESTNG, r#""setUp" status="PASS""#, r#""setUp" status="FAIL""#);
    assert_error(&read(&broken), "shop.CartTest.setUp");
    let why = "><exception><message>depends on not successfully finished methods</message></exception></test-method>";
    assert_stopped(&read(&edited(fixture::TESTNG, r#" duration-ms="0"/>"#, why)), "giftCards");
}
