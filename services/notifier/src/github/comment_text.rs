//! What the comment on a pull request says.

use flakeline_core::job_run::{JobRun, RunFailure, Standing};
use flakeline_core::markdown::{code, link, prose};
use flakeline_core::origin::short_commit;
use flakeline_core::words::count;
use flakeline_settings::Http;

use super::within_limit;

pub const MARKER: &str = "<!-- flakeline:results -->";
const MOST_LINES: usize = 20;

pub fn has_news(runs: &[JobRun]) -> bool {
    runs.iter().any(|run| !run.failures.is_empty() || !run.obstacles.is_empty())
}

pub fn body(commit: &str, runs: &[JobRun], site: &Http) -> String {
    let failures = || runs.iter().flat_map(|run| run.failures.iter().map(move |failure| (run, failure)));
    let headings = [
        (Standing::Blocking, "Blocking"),
        (Standing::Failed, "Failed"),
        (Standing::Excused, "Excused under a lease"),
        (Standing::Retried, "Passed on retry"),
    ];
    let commit = runs.iter().find_map(|it| it.run.head_commit.as_deref()).unwrap_or(commit);
    let mut pieces = vec![MARKER.to_owned(), format!("### Flakeline, on {}\n", code(short_commit(commit)))];
    if !has_news(runs) {
        pieces.push("No test has failed in the latest runs.".to_owned());
    }
    let obstacles = runs.iter().flat_map(|it| {
        it.obstacles.iter().map(|obstacle| format!("- {}: {}", code(&it.run.job), prose(obstacle)))
    });
    pieces.extend(obstacles.take(MOST_LINES));
    for (standing, heading) in headings {
        let lines: Vec<_> = failures().filter(|(_, it)| it.standing == standing).collect();
        pieces.extend(
            (!lines.is_empty()).then(|| format!("\n**{heading}: {}**\n", count(lines.len(), "test"))),
        );
        pieces.extend(lines.iter().take(MOST_LINES).map(|(run, failure)| line(run, failure, site)));
        pieces.extend((lines.len() > MOST_LINES).then(|| format!("- and {} more", lines.len() - MOST_LINES)));
    }
    within_limit(pieces)
}

fn line(run: &JobRun, failure: &RunFailure, site: &Http) -> String {
    let facts = [
        failure
            .triage
            .as_ref()
            .map(|it| format!("{}, {}% sure", it.label.name().replace('_', " "), it.confidence)),
        failure
            .failing_on_trunk_since
            .as_ref()
            .map(|commit| format!("already failing on trunk since {}", code(short_commit(commit)))),
        (failure.standing != Standing::Retried && !failure.reason.is_empty()).then(|| prose(&failure.reason)),
        site.link(&format!("/runs/{}", run.id)).and_then(|url| link("run", &url)),
    ];
    let error =
        if failure.error.is_empty() { String::new() } else { format!("\n  {}", code(&failure.error)) };
    format!(
        "- {}: {}{error}",
        code(&failure.test.to_string()),
        facts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
}
