//! A verdict as Markdown, for a job summary, an annotation or a comment.

use flakeline_core::gate::Judged;
use flakeline_core::triage::Label;

use super::{View, title, why};
use crate::output::markdown::{code, link, prose};

/// Keeps the whole under GitHub's 1 MiB for a step's summary.
const MOST_IN_A_SECTION: usize = 50;

pub fn markdown(view: &View<'_>) -> String {
    let job = if view.job.is_empty() { String::new() } else { format!(" ({})", code(view.job)) };
    let mut text = format!("## Flakeline{job}\n\n**{}**\n", view.headline());
    if let Some(link) = view.verdict.url.as_deref().and_then(|url| link("Open this run", url)) {
        text += &format!("\n{link}\n");
    }
    text += &section("The run as a whole", &view.verdict.obstacles, |obstacle| prose(obstacle));
    text += &section("Blocking", &view.blocking(), |failure| in_detail(failure));
    text += &section("Excused", &view.excused(), |it| format!("{}: {}", code(&title(it)), prose(&it.reason)));
    text += &section("Passed on retry", &view.retried(), |failure| code(&title(failure)));
    text + &section("Warnings", &view.verdict.warnings, |warning| prose(warning))
}

fn in_detail(failure: &Judged) -> String {
    let mut lines = vec![format!("{}: {}", code(&title(failure)), prose(&why(failure)))];
    lines.extend((!failure.error.is_empty()).then(|| format!("Error: {}", code(&failure.error))));
    if failure.label != Label::Unknown {
        let (label, action) = (code(failure.label.name()), prose(&failure.next_action));
        lines.push(format!("Triage: {label} ({}%). {action}", failure.confidence));
        let evidence = failure.evidence.iter().take(3);
        lines.extend(evidence.map(|it| format!("Evidence: {} ({})", prose(&it.text), code(&it.source))));
    }
    lines.extend(failure.owner.as_deref().map(|owner| format!("Owner: {}", code(owner))));
    lines.join("\n  - ")
}

fn section<T>(heading: &str, items: &[T], write: impl Fn(&T) -> String) -> String {
    if items.is_empty() {
        return String::new();
    }
    let mut lines: Vec<String> = items.iter().take(MOST_IN_A_SECTION).map(write).collect();
    lines
        .extend((items.len() > lines.len()).then(|| format!("and {} more", items.len() - MOST_IN_A_SECTION)));
    format!("\n### {heading}\n\n- {}\n", lines.join("\n- "))
}
