//! Charts, as the numbers that a template draws in SVG.

use flakeline_core::recent::Recent;
use flakeline_core::upload::Outcome;

/// Bars stand side by side in a box that is 100 high, and 10 wide for each.
pub struct Bars {
    pub bars: Vec<Bar>,
    pub top: String,
    pub bottom: String,
    pub from: String,
    pub to: String,
}

pub struct Bar {
    pub height: f64,
    pub class: &'static str,
    pub title: String,
}

impl Bars {
    /// Scales the heights to `range`, whose ends `label` spells.
    pub fn new(
        mut bars: Vec<Bar>,
        range: [f64; 2],
        label: impl Fn(f64) -> String,
        [from, to]: [String; 2],
    ) -> Bars {
        let [low, high] = range;
        for bar in &mut bars {
            bar.height =
                ((bar.height - low) / (high - low).max(f64::EPSILON) * 1000.0).round().clamp(0.0, 1000.0)
                    / 10.0;
        }
        Bars { bars, top: label(high), bottom: label(low), from, to }
    }

    pub fn from_zero(bars: Vec<Bar>, label: impl Fn(f64) -> String, span: [String; 2]) -> Bars {
        let highest = bars.iter().map(|bar| bar.height).fold(1.0, f64::max);
        Bars::new(bars, [0.0, highest], label, span)
    }

    /// A few bars are not stretched across the whole box.
    pub fn width(&self) -> usize {
        self.bars.len().max(20) * 10
    }
}

/// A path for each outcome. Their marks differ in height, and not only in colour.
pub fn strip(recent: &Recent) -> [(Outcome, String); 3] {
    let start = flakeline_core::recent::WINDOW.saturating_sub(recent.0.len());
    [(Outcome::Passed, 5), (Outcome::Flaky, 11), (Outcome::Failed, 18)].map(|(outcome, height)| {
        let places = (start..).zip(recent.outcomes()).filter(|(_, it)| *it == outcome);
        (outcome, places.map(|(place, _)| format!("M{} 18v-{height}", place * 4 + 2)).collect())
    })
}
