//! What an issue says. Users' text stands in code, where it can mention nobody and link nowhere.

use std::collections::{BTreeMap, BTreeSet};

use flakeline_core::Text;
use flakeline_core::issue::Member;
use flakeline_core::lease::Status;
use flakeline_core::markdown::{block, code, link};
use flakeline_core::origin::short_commit;
use flakeline_core::time::Time;
use flakeline_core::upload::{Evidence, keep_both_ends};
use flakeline_settings::Settings;

use super::within_limit;

pub const MARKER: &str = "<!-- flakeline:";
/// In each section, so that the later ones always fit.
const MOST_LINES: usize = 15;
const SAMPLE_BYTES: usize = 4000;

pub fn marker(key: &str) -> String {
    format!("{MARKER}{key} -->")
}

/// What is known of a group beyond its members' states.
#[derive(Default)]
pub struct Findings {
    pub sample: Option<Evidence>,
    /// The newest commit on trunk that failed, with what touched the area since, if GitHub could tell.
    pub commits: Option<(Text, Option<BTreeMap<String, String>>)>,
    /// The values of each tag of the runs that failed.
    pub tags: BTreeMap<Text, BTreeSet<Text>>,
}

pub fn body(key: &str, members: &[Member], findings: &Findings, settings: &Settings, now: Time) -> String {
    let lines = |broken: bool| {
        members.iter().filter(move |it| it.is_broken() == broken).map(|it| line(it, settings, now))
    };
    let versions = findings.tags.iter().map(|(name, values)| {
        format!(
            "- {}: {}",
            code(name),
            values.iter().take(5).map(|value| code(value)).collect::<Vec<_>>().join(", ")
        )
    });
    within_limit([
        marker(key),
        section("Broken Tests", lines(true).collect(), "None."),
        section("Flaky Tests", lines(false).collect(), "None."),
        section(
            "Commit Analysis",
            commit_lines(findings),
            "It has not failed on trunk, so there is no commit to compare.",
        ),
        section(
            "Sample Failure Output",
            findings.sample.iter().map(sample).collect(),
            "The report holds none.",
        ),
        section("Affected Versions", versions.collect(), "The runs that failed carry no tags."),
        "Flakeline keeps this text up to date, and closes the issue when these tests recover.".to_owned(),
    ])
}

pub fn closing_body(key: &str, last_body: &str) -> String {
    let rest = last_body.strip_prefix(&marker(key)).unwrap_or(last_body);
    format!(
        "{}\n**These tests have recovered, or no longer run.** The issue reopens if they relapse.\n{rest}",
        marker(key)
    )
}

fn section(heading: &str, mut lines: Vec<String>, otherwise: &str) -> String {
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("- and {more} more"));
    }
    format!("## {heading}\n\n{}\n", if lines.is_empty() { otherwise.to_owned() } else { lines.join("\n") })
}

fn line(member: &Member, settings: &Settings, now: Time) -> String {
    let (state, failing) = (&member.state, member.failing);
    let record = match state.assessment.streak.as_ref().filter(|_| member.is_broken()) {
        Some(streak) => format!(
            "{} failures in a row since {}",
            streak.executions,
            code(short_commit(&streak.first_bad.commit))
        ),
        None => format!(
            "failed {}/{} runs on trunk in {} days",
            failing.failed, failing.runs, settings.github.noise_days
        ),
    };
    let lease = state.lease.as_ref().map(|lease| {
        let end = lease.expires_at.unwrap_or(lease.since).to_minute();
        match lease.status_at(now) {
            Status::Active => format!("quarantined until {end}"),
            Status::Expired => format!("its quarantine expired at {end}"),
            status => format!("quarantine {status}"),
        }
    });
    let owner = state.lease.as_ref().and_then(|lease| lease.owner.as_ref()).or(state.test.owner.as_ref());
    let page = settings.http.link(&format!("/tests/{}", state.test.id)).and_then(|url| link("details", &url));
    let facts = [Some(record), lease, owner.map(|owner| format!("owner {}", code(owner))), page];
    format!(
        "- {}: {}",
        code(&state.test.to_string()),
        facts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
}

fn commit_lines(findings: &Findings) -> Vec<String> {
    let Some((failed, later)) = &findings.commits else { return Vec::new() };
    let failed = code(short_commit(failed));
    let hint = |(sha, subject): (&String, &String)| {
        format!("- This may already be addressed in {}: {}", short_commit(sha), code(subject))
    };
    match later {
        None => vec![format!("It last failed on {failed}, which GitHub could not compare with trunk.")],
        Some(later) if later.is_empty() => {
            vec![format!("No commit has touched this area since the last failure, on {failed}.")]
        }
        Some(later) => later.iter().map(hint).collect(),
    }
}

fn sample(evidence: &Evidence) -> String {
    let repeats_message = evidence.trace.contains(evidence.message.trim());
    let parts = [
        (&evidence.error_type, !repeats_message),
        (&evidence.message, !repeats_message),
        (&evidence.trace, true),
        (&evidence.output, true),
    ];
    let mut text = parts
        .iter()
        .filter(|(text, wanted)| *wanted && !text.is_empty())
        .map(|it| it.0.as_str())
        .collect::<Vec<_>>()
        .join("\n");
    keep_both_ends(&mut text, SAMPLE_BYTES);
    block(&text)
}

#[cfg(test)]
mod tests {
    use flakeline_core::health::Health;

    use super::*;
    use crate::samples::{NOW, hostile_text, state};

    #[test]
    fn every_section_fits_however_many_and_long_the_tests_are() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut member = |health| Member {
            state: state(&hostile_text(&mut rng, 900), health, Some(Status::Active)),
            failing: Default::default(),
        };
        let members: Vec<_> =
            [Health::Flaky, Health::Broken].repeat(200).into_iter().map(&mut member).collect();
        let sample = Some(Evidence { trace: "```\n@all\n".repeat(9000), ..Evidence::default() });
        let body =
            body("1", &members, &Findings { sample, ..Findings::default() }, &Settings::default(), NOW);
        assert!(
            body.chars().count() < 65_536
                && body.contains("## Affected Versions")
                && body.contains("````text\n```\n@all")
        );
    }
}
