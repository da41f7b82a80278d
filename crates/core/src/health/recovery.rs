//! How a flaky test earns its way back to stable.

use super::Recovery;
use super::falls::Fall;
use crate::ledger::Execution;
use crate::origin::Origin;
use crate::policy::Rules;

/// The run of the newest of these failures that `counts`.
pub(super) fn newest<'f, 'a: 'f>(
    falls: impl DoubleEndedIterator<Item = &'f Fall<'a>>,
    counts: impl Fn(&Origin) -> bool,
) -> Option<&'a Origin> {
    falls.rev().map(|fall| fall.origin).fold(None, |newest: Option<&Origin>, origin| {
        let is_newer = newest.is_none_or(|newest| origin.at >= newest.at && origin.order() > newest.order());
        if is_newer && counts(origin) { Some(origin) } else { newest }
    })
}

/// How far the test is from earning its recovery in these lanes, or none once it has. `falls` are their jobs'.
pub(super) fn of<'f>(
    lanes: &[&[Execution<'_>]],
    falls: impl Iterator<Item = &'f Fall<'f>>,
    last_flake: &Origin,
    rules: &Rules,
) -> Option<Recovery> {
    let is_before = |origin: &Origin| origin.at < last_flake.at || origin.order() <= last_flake.order();
    let cut = |lane: &[Execution<'_>]| lane.partition_point(|it| is_before(it.origin));
    let (mut failures, mut executions) = (0, lanes.iter().map(|lane| cut(lane)).sum::<usize>());
    for fall in falls.filter(|fall| fall.origin.is_trunk() && is_before(fall.origin)) {
        if fall.breakage { executions = executions.saturating_sub(1) } else { failures += 1 }
    }
    let needed = passes_needed(f64::from(failures) / executions.max(1) as f64, rules);

    let mut since: Vec<_> = lanes.iter().flat_map(|lane| &lane[cut(lane)..]).collect();
    if lanes.len() > 1 {
        since.sort_by(|a, b| a.origin.order().cmp(&b.origin.order()));
    }
    let mut passes = 0;
    for execution in since {
        match execution.mark {
            None => passes += 1,
            Some(mark) if mark.outage => {}
            Some(_) => passes = 0,
        }
        if passes >= needed {
            return None;
        }
    }
    Some(Recovery { passes, needed, last_flake_at: last_flake.at })
}

/// So many passes in a row that a test which still failed at this rate would rarely manage them.
pub fn passes_needed(failure_rate: f64, rules: &Rules) -> u32 {
    let exact = rules.recovery_chance.ln() / (1.0 - failure_rate.clamp(1e-9, 1.0)).ln();
    (exact.ceil() as u32).min(rules.recovery_max_passes).max(rules.recovery_min_passes)
}
