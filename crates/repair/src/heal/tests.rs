use flakeline_core::browser::ElementState::{Ambiguous, Gone, Renamed, Unknown};

use super::*;
use crate::locator::parse;

/// Builds a page from tidy HTML: every element is closed, and attribute values have no spaces.
fn page(html: &str) -> Page {
    let mut page = Page::default();
    page.test_id_attribute = Some("data-testid".into());
    page.open("", Vec::new());
    for token in crate::pattern!("<[^>]*>|[^<]+").find_iter(html).map(|token| token.as_str()) {
        match token.strip_prefix('<').map(|tag| tag.trim_end_matches(['>', '/'])) {
            None => page.write(token).unwrap(),
            Some(tag) if tag.starts_with('/') => page.close(),
            Some(tag) => {
                let mut parts = tag.split(' ');
                let name = parts.next().unwrap();
                let pairs = parts.map(|part| part.split_once('=').unwrap_or((part, "")));
                page.open(name, pairs.map(|(name, value)| (name.into(), value.into())).collect());
                if token.ends_with("/>") {
                    page.close();
                }
            }
        }
    }
    page.close();
    page.name_elements();
    page
}

/// The state, and the replacements. `green` is the page on which the locator still matched, or empty.
fn heal(action: &str, locator: &str, green: &str, now: &str) -> (ElementState, Vec<String>) {
    let locator = parse(locator).unwrap();
    let portraits = portray(&page(green), &locator, None);
    assert_eq!(portraits.is_empty(), green.is_empty(), "{locator} on {green}");
    let matches = page(now).find(&Scope::whole_page(), &locator.0).map_or(0, |scope| scope.found.len());
    assert_ne!(matches, 1, "{locator} on {now}");
    let found = if matches > 1 { Found::TooMany } else { Found::Nothing };
    let complaint = Complaint { action: action.into(), found, ..Complaint::default() };
    let diagnosis = diagnose(&page(now), &locator, &complaint, &portraits);
    (diagnosis.state, diagnosis.replacements())
}

fn button(name: &str) -> String {
    format!("getByRole('button', {{ name: '{name}' }})")
}

#[test]
fn replacements_are_ranked_by_stability() {
    let (state, replacements) =
        heal("click", &button("Sign in"), "", "<button id=go data-testid=enter>Log in</button>");
    assert_eq!(state, Renamed);
    assert_eq!(replacements, ["getByTestId('enter')", &button("Log in"), "getByText('Log in')"]);
}

#[test]
fn a_replacement_matches_one_element_only() {
    let now = "<button data-testid=b>Log in</button><button data-testid=b>Log in with a passkey</button>";
    let exact =
        ["getByRole('button', { name: 'Log in', exact: true })", "getByText('Log in', { exact: true })"];
    assert_eq!(heal("click", &button("Sign in"), "", now).1, exact);
    assert_eq!(
        heal("click", &button("Sign in"), "", "<button>Log in</button><button>Log in</button>"),
        (Unknown, vec![])
    );
}

#[test]
fn a_neighbour_is_not_taken_for_a_removed_element() {
    for (locator, removed, rest) in [
        (button("Save draft"), "<button>Save draft</button>", "<button>Save</button>"),
        (
            button("Delete account"),
            "<button>Delete account</button>",
            "<button>Delete draft</button><a href=/a>Account</a>",
        ),
        (
            button("Checkout"),
            "<button>Checkout</button>",
            "<h1>Checkout</h1><nav><a href=/checkout>Checkout</a></nav>",
        ),
        (
            button("Place order"),
            "<button>Place order</button>",
            "<button>Cancel order</button><button>Track order</button>",
        ),
        (
            button("Sign in"),
            "<button>Sign in</button>",
            "<button>Sign up</button><button hidden>Log in</button>",
        ),
        (
            "getByTestId('save')".into(),
            "<button data-testid=save>Save</button>",
            "<button data-testid=save-draft>Save draft</button>",
        ),
        (
            "getByTestId('pay-button')".into(),
            "<button data-testid=pay-button>Pay</button>",
            "<form id=pay></form>",
        ),
        (
            "getByTestId('item-1')".into(),
            "<button data-testid=item-1>Tea</button>",
            "<button data-testid=item-2>Jam</button>",
        ),
        (
            "locator('#ann .drop')".into(),
            "<p id=ann><button class=drop>x</button></p>",
            "<p id=bob><button class=drop>x</button></p>",
        ),
        (
            "locator('li').filter({ hasText: 'Ann' }).getByText('x')".into(),
            "<li>Ann <button>x</button></li>",
            "<li>Bob <button>x</button></li>",
        ),
    ] {
        for green in [String::new(), format!("{removed}{rest}")] {
            assert_eq!(heal("click", &locator, &green, rest), (Gone, vec![]), "{locator}, green: {green}");
        }
    }
}

#[test]
fn an_element_that_now_says_something_else_is_no_rename() {
    for (action, locator, then, now) in [
        (
            "expect",
            "getByText('Order placed')".into(),
            "<p id=note>Order placed</p>",
            "<p id=note>Order pending</p>",
        ),
        ("expect", "getByText('Total: 10')".into(), "<p id=total>Total: 10</p>", "<p id=total>Total: 12</p>"),
        (
            "click",
            button("Add to cart"),
            "<button id=add>Add to cart</button>",
            "<button id=add>Sold out</button>",
        ),
        ("click", button("Start"), "<button id=run>Start</button>", "<button id=run>Stop</button>"),
        ("click", button("Buy"), "<button>Buy</button>", "<button>Contact sales</button>"),
    ] {
        for green in ["", then] {
            assert_eq!(heal(action, &locator, green, now), (Gone, vec![]), "{locator}, green: {green}");
        }
    }
}

#[test]
fn a_green_snapshot_knows_an_element_that_shares_no_word_with_its_locator() {
    for (locator, then, now, replacement) in [
        (button("Go on"), "<button id=n>Go on</button>", "<button id=n>Weiter</button>", button("Weiter")),
        (
            "locator('.x1')".into(),
            "<button class=x1>Pay</button><button>Help</button>",
            "<button>Help</button><button class=y>Pay</button>",
            button("Pay"),
        ),
        (
            "locator('#side').getByText('Pay')".into(),
            "<p id=side><button>Pay</button></p>",
            "<p id=side></p><button>Pay</button>",
            button("Pay"),
        ),
    ] {
        assert_eq!(heal("click", &locator, "", now).1, [""; 0]);
        assert_eq!(heal("click", &locator, then, now).1[0], replacement);
    }
}

#[test]
fn a_green_snapshot_rules_out_what_was_already_there() {
    let rest = "<button>Remove</button>";
    assert_eq!(
        heal("click", &button("Delete"), &format!("<button>Delete</button>{rest}"), rest),
        (Gone, vec![])
    );
}

#[test]
fn only_the_broken_step_of_a_chain_is_replaced() {
    let now = "<ul data-testid=people-list><li>Ann <button>Remove</button></li><li>Bob <button>Remove</button></li></ul>";
    for (locator, replacement) in [
        (
            "locator('li').filter({ hasText: 'Bob' }).getByText('Delete')",
            format!("locator('li').filter({{ hasText: 'Bob' }}).{}", button("Remove")),
        ),
        ("getByText('Delete').last()", format!("{}.last()", button("Remove"))),
        ("getByTestId('peopleList').getByText('Ann')", "getByTestId('people-list').getByText('Ann')".into()),
    ] {
        assert_eq!(heal("click", locator, "", now).1[0], replacement);
    }
}

#[test]
fn of_several_matches_only_a_distinct_one_is_proposed() {
    let (state, replacements) =
        heal("click", &button("Save"), "", "<button>Save as</button><button>Save</button>");
    assert_eq!(
        (state, replacements[0].as_str()),
        (Ambiguous, "getByRole('button', { name: 'Save', exact: true })")
    );
    let twice = "<button id=a>Save</button><button id=b>Save</button>";
    assert_eq!(heal("click", &button("Save"), "<button id=a>Save</button>", twice), (Ambiguous, vec![]));
}

#[test]
fn an_accessibility_snapshot_is_enough_for_roles_and_not_for_test_ids() {
    let context = "# Page snapshot\r\n\r\n```yaml\r\n- generic [ref=e1]:\r\n  - textbox \"Pw\": hunter2\r\n  - 'button \"Log in: now\" [ref=e2]'\r\n```";
    let page = Page::of_error_context(context).unwrap();
    let click = Complaint { action: "click".into(), ..Complaint::default() };
    let of = |locator: &str| diagnose(&page, &parse(locator).unwrap(), &click, &[]);
    assert_eq!(of(&button("Sign in")).replacements()[0], button("Log in: now"));
    assert_eq!(of(&button("Pay")).state, Gone);
    assert_eq!(of("getByTestId('x7')").state, Unknown);
    assert!(!page.text_of(0).contains("hunter2"));
}

#[test]
fn with_a_green_snapshot_removing_any_control_proposes_nothing() {
    const LABELS: &[&str] = &[
        "Save",
        "Update",
        "Save draft",
        "Delete",
        "Remove",
        "Remove photo",
        "Pay",
        "Buy now",
        "Next",
        "Log in",
        "Sign in",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut labels = LABELS.to_vec();
        random.shuffle(&mut labels);
        labels.truncate(random.usize(2..8));
        let attribute = ["", " class=b", " type=submit"][random.usize(..3)];
        let html = |labels: &[&str]| {
            labels.iter().map(|it| format!("<button{attribute}>{it}</button>")).collect::<String>()
        };
        let green = html(&labels);
        let removed = labels.remove(random.usize(..labels.len()));
        let locator = format!("getByRole('button', {{ name: '{removed}', exact: true }})");
        assert_eq!(heal("click", &locator, &green, &html(&labels)), (Gone, vec![]), "{removed} from {green}");
    }
}
