//! A verdict in one screen. The result comes last, where a CI log opens.

use flakeline_core::gate::Judged;
use flakeline_core::triage::Label;

use super::{View, title, why};
use crate::output::{Screen, brief};

const WIDTH: usize = 200;
const IN_DETAIL: usize = 5;
const IN_BRIEF: usize = 5;

pub fn write(view: &View<'_>, screen: &mut Screen) {
    section(screen, "Passed on retry", &view.retried(), IN_BRIEF, |screen, _, failure| {
        screen.line(format_args!("  {}", brief(&title(failure), WIDTH)));
    });
    section(screen, "Excused", &view.excused(), IN_DETAIL + IN_BRIEF, |screen, _, failure| {
        screen.line(format_args!("  {}: {}", brief(&title(failure), WIDTH), failure.reason));
    });
    let blocking = view.blocking();
    section(screen, "Blocking", &blocking, IN_DETAIL + IN_BRIEF, |screen, index, failure| {
        let title = brief(&title(failure), WIDTH);
        if index < IN_DETAIL {
            screen.line(format_args!("  {title}"));
            detail(screen, failure);
        } else {
            screen.line(format_args!("  {title}: {}", why(failure)));
        }
    });
    section(screen, "The run as a whole", &view.verdict.obstacles, IN_BRIEF, |screen, _, obstacle| {
        screen.line(format_args!("  {}", brief(obstacle, 3 * WIDTH)));
    });
    screen.line(view.headline());
    if let Some(url) = view.verdict.url.as_ref().filter(|_| !view.verdict.failures.is_empty()) {
        screen.line(url);
    }
}

fn detail(screen: &mut Screen, failure: &Judged) {
    if !failure.error.is_empty() {
        screen.line(format_args!("    error: {}", brief(&failure.error, WIDTH)));
    }
    screen.line(format_args!("    why:   {}", why(failure)));
    if failure.label != Label::Unknown {
        let owner = failure.owner.as_ref().map(|owner| format!(" for {owner}")).unwrap_or_default();
        let Judged { label, confidence, next_action, .. } = failure;
        screen.line(format_args!("    next:  {label} ({confidence}%){owner}. {}", brief(next_action, WIDTH)));
    }
}

fn section<T>(
    screen: &mut Screen,
    heading: &str,
    items: &[T],
    most: usize,
    write: impl Fn(&mut Screen, usize, &T),
) {
    if items.is_empty() {
        return;
    }
    screen.line(heading);
    items.iter().take(most).enumerate().for_each(|(index, item)| write(screen, index, item));
    if items.len() > most {
        screen.line(format_args!("  and {} more; --json lists all", items.len() - most));
    }
    screen.blank();
}
