//! A confusion matrix: the verdicts on failures of each true kind.

use std::collections::BTreeMap;
use std::fmt;

use flakeline_core::gate::Judged;
use flakeline_core::triage::Label;
use flakeline_core::upload::Outcome;

use crate::Share;

/// For each kind, the label of each failure and whether it was excused.
#[derive(Default)]
pub struct Matrix(BTreeMap<String, Vec<(Label, bool)>>);

impl Matrix {
    pub fn add(&mut self, truth: &str, judged: &Judged) {
        let excused = judged.outcome == Outcome::Failed && !judged.blocking;
        self.0.entry(truth.to_owned()).or_default().push((judged.label, excused));
    }

    pub fn labelled(&self, truth: &str, label: Label) -> Share {
        self.share(truth, |verdict| verdict.0 == label)
    }

    pub fn excused(&self, truth: &str) -> Share {
        self.share(truth, |verdict| verdict.1)
    }

    fn share(&self, truth: &str, is_part: impl Fn(&(Label, bool)) -> bool) -> Share {
        let mut share = Share::default();
        self.0.get(truth).into_iter().flatten().for_each(|verdict| share.count(is_part(verdict)));
        share
    }
}

/// As a Markdown table.
impl fmt::Display for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<_> = Label::ALL.iter().map(|label| label.name()).collect();
        writeln!(f, "| Truth | Failures | {} | Excused |", labels.join(" | "))?;
        writeln!(f, "{}|", "|---".repeat(labels.len() + 3))?;
        for (truth, verdicts) in &self.0 {
            write!(f, "| {truth} | {} |", verdicts.len())?;
            Label::ALL.iter().try_for_each(|&label| write!(f, " {} |", self.labelled(truth, label).part))?;
            writeln!(f, " {} |", self.excused(truth).part)?;
        }
        Ok(())
    }
}
