//! Says what the demo found, and what to try next.

use anyhow::Result;
use flakeline_actions::summaries;
use flakeline_core::Text;
use flakeline_core::api::{MAX_PAGE, Sort, TestQuery, TestSummary};
use flakeline_core::lease::Status;
use flakeline_core::origin::short_commit;
use flakeline_core::test::State;
use flakeline_core::time::DAY;
use flakeline_http::session::{Uses, sign_in_link};
use flakeline_runtime::Context;
use flakeline_store::Search;
use secrecy::ExposeSecret;

use super::REPO;
use super::replay::{Played, REPORTS_REPO};

const SHOWN: usize = 3;
const SOON_DAYS: u32 = 5;

pub async fn print(context: &Context, url: &str, played: &Played) -> Result<()> {
    let flaky = in_state(context, State::Flaky).await?;
    let broken = in_state(context, State::Broken).await?;
    let quarantined = in_state(context, State::Quarantined).await?;
    let expiry =
        |test: &TestSummary| test.quarantine.as_ref().and_then(|lease| lease.expires_at).unwrap_or_default();
    let mut expiring = quarantined.clone();
    expiring.retain(|test| expiry(test) < context.clock.now() + DAY * SOON_DAYS);
    expiring.sort_by_key(expiry);
    let status = |test: &TestSummary| test.quarantine.as_ref().map(|lease| lease.status);

    let Played { uploads, results, red, saved, took } = played;
    println!("\nReplayed {results} results in {uploads} CI jobs, in {took:.1?}.");
    println!("The gate turned {saved} of {red} red jobs green.");
    section("flaky, and still blocking", &flaky, |test| match status(test) {
        Some(status) => format!("lease {status}"),
        None => "no lease".to_owned(),
    });
    section("broken on trunk", &broken, |test| {
        format!("since {}", test.streak.as_ref().map_or("?", |streak| short_commit(&streak.first_bad.commit)))
    });
    section("quarantined", &quarantined, |test| {
        format!(
            "passes {:.0}%, leased to {}",
            test.pass_rate * 100.0,
            test.owner.as_deref().unwrap_or_default()
        )
    });
    section(&format!("expiring within {SOON_DAYS} days"), &expiring, |test| expiry(test).to_minute());

    // This is for the reader's terminal, not for the log, and opens only the demo's made-up data.
    let token_file = crate::data_dir::token_file(&context.settings.data_dir);
    let token = context.admin_token().filter(|_| token_file.exists()).map(ExposeSecret::expose_secret);
    let client = std::env::current_exe()?.with_file_name("flakeline");
    let client = if client.exists() { client.display().to_string() } else { "flakeline".to_owned() };
    println!("\nServing until Ctrl-C. Open the pages:\n\n  {}", sign_in_link(context, url, Uses::Many));
    println!("\nOr, in another terminal:\n");
    println!(
        "  export FLAKELINE_URL={url} FLAKELINE_TOKEN={}",
        token.unwrap_or("$FLAKELINE_AUTH__ADMIN_TOKEN")
    );
    println!("  {client} quarantine list --repo {REPO}");
    quarantined.iter().take(1).for_each(|test| println!("  {client} explain {}", test.id));
    let proposed = flaky.iter().find(|test| status(test) == Some(Status::Proposed));
    proposed.iter().for_each(|test| println!("  {client} quarantine approve {}", test.id));
    println!("  {client} tests --repo {REPORTS_REPO}    # from real pytest and Playwright reports\n");
    Ok(())
}

async fn in_state(context: &Context, state: State) -> Result<Vec<TestSummary>> {
    let (query, repos) =
        (TestQuery { state: Some(state), sort: Sort::Cost, ..TestQuery::default() }, [Text::new(REPO)]);
    let (policy, now) = (context.settings.policies.of(REPO), context.clock.now());
    let search = Search { query: &query, repos: Some(&repos), policy, limit: MAX_PAGE, offset: 0, now };
    Ok(summaries(context, context.store.search_tests(&search).await?).await?)
}

fn section(title: &str, tests: &[TestSummary], detail: impl Fn(&TestSummary) -> String) {
    println!("\n{} {title}", tests.len());
    for test in tests.iter().take(SHOWN) {
        let variant = test.variant.as_ref().map(|variant| format!(" [{variant}]")).unwrap_or_default();
        println!("  {}::{}{variant}\n      {}", test.suite, test.name, detail(test));
    }
}
