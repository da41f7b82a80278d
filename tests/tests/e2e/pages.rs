//! The web pages.

use flakeline_tests::fakes::{Issuer, issuer};
use flakeline_tests::runners::script;
use flakeline_tests::{Stack, http_client, send};
use reqwest::{Method, Response};
use serde_json::json;

use crate::ci::{self, FLAKY, PASSED, result};

const HOSTILE: &str = r#""><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"#;

#[tokio::test]
async fn a_person_approves_a_lease_in_chromium_and_hostile_text_stays_text() {
    let stack = Stack::embedded("").await;
    let (status, empty) = send(stack.request(Method::GET, "/")).await;
    assert!(status == 200 && empty.contains("Send your first report"), "{empty}");

    ci::flake(&stack, &["test_total"]).await;
    let hostile = |outcomes| {
        let mut test = result(HOSTILE, outcomes);
        (test["suite"], test["owner"]) = (HOSTILE.into(), HOSTILE.into());
        test["attempts"][0]["attachments"] = json!([{"name": HOSTILE, "url": "javascript:alert(3)"}]);
        (ci::run(&stack, json!({"url": "javascript:alert(4)", "subject": HOSTILE})), vec![test])
    };
    ci::upload_all(&stack, &[PASSED, PASSED, PASSED, PASSED, FLAKY].map(hostile)).await;
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 1);
    script("pages.js", &stack, &["test_total", HOSTILE]).await.exits(0);
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 0);
    assert_eq!(
        ci::kinds(&ci::explain(&stack, "test_total").await),
        ["flaky", "proposed", "quarantined", "extended"]
    );
    assert_eq!(stack.get("/v1/feedback").await["wrong_label_rate"], 1.0);
}

fn header(response: &Response, name: &str) -> String {
    response.headers()[name].to_str().unwrap().split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn single_sign_on_names_the_person_and_no_other_site_can_act_for_them() {
    let provider = Issuer::start();
    let mut stack = Stack::embedded("").await;
    let link = stack.process("all").logs("Sign in within an hour: ").await;
    let http = http_client();
    assert_eq!([send(http.get(&link)).await.0, send(http.get(&link)).await.0], [303, 401]);

    let (url, own) = (provider.url(), stack.url());
    stack.configure(&format!(
        "http.public_url = '{own}'\n[auth.oidc]\nissuer = '{url}'\nclient_id = '{}'\nclient_secret = '{}'
        people = [{{ domains = ['example.com'], role = 'operate' }}]",
        issuer::CLIENT_ID,
        issuer::CLIENT_SECRET,
    ));
    stack.restart().await;
    ci::flake(&stack, &["test_total"]).await;
    let page =
        format!("{own}/tests/{}", ci::explain(&stack, "test_total").await["test"]["id"].as_str().unwrap());
    let sign_in = async |email: &str, is_verified: bool| {
        provider.change(|it| it.claims = json!({"email": email, "email_verified": is_verified}));
        let begun = http.get(format!("{own}/sign-in/provider?next=//example.com")).send().await.unwrap();
        let back = header(&http.get(header(&begun, "location")).send().await.unwrap(), "location");
        assert_eq!(send(http.get(&back)).await.0, 401, "in another browser");
        http.get(back).header("cookie", header(&begun, "set-cookie")).send().await.unwrap()
    };
    assert_eq!(sign_in("lead@example.org", true).await.status(), 403);
    assert_eq!(sign_in("lead@example.com", false).await.status(), 403);
    let signed_in = sign_in("lead@example.com", true).await;
    let cookie = header(&signed_in, "set-cookie");
    assert_eq!(header(&signed_in, "location"), "/");

    let shown = http.get(&page).header("cookie", &cookie).send().await.unwrap();
    assert_eq!(header(&shown, "content-security-policy"), "default-src 'none'");
    let html = shown.text().await.unwrap();
    let key = html.split(r#"name="form_key" value=""#).nth(1).unwrap().split('"').next().unwrap();
    for (key, site, status) in [("", "same-origin", 403), (key, "cross-site", 403), (key, "same-origin", 303)]
    {
        let form =
            http.post(format!("{page}/quarantine")).header("cookie", &cookie).header("sec-fetch-site", site);
        assert_eq!(send(form.form(&[("action", "approve"), ("form_key", key)])).await.0, status);
    }
    let by_cookie = http.post(page.replace("/tests", "/v1/tests") + "/quarantine").header("cookie", &cookie);
    assert_eq!(send(by_cookie.json(&json!({"action": "release"}))).await.0, 401);
    assert_eq!(ci::explain(&stack, "test_total").await["transitions"][2]["by"], "lead@example.com");
}
