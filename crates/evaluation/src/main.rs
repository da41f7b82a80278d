//! Measures the rules on public data and on a simulation. `docs/evaluation.md` gives the method and the layout.

mod defects4j;
mod flakewarden;
mod labelled;
mod matrix;
mod simulation;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use flakeline_core::backtest::Backtest;
use flakeline_core::policy::{Mode, Policies, Policy};
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;

/// Prints its figures, and returns the targets that it missed.
type Measure = fn(&Path) -> Result<Vec<&'static str>>;

/// Each data set is known by a file in its folder.
const MEASURES: [(&str, Measure); 4] = [
    ("labels.jsonl.gz", labelled::measure),
    ("tests.jsonl.gz", simulation::measure),
    ("failures.jsonl.gz", defects4j::measure),
    ("cases.jsonl", flakewarden::measure),
];

fn main() -> Result<ExitCode> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [data] = arguments.as_slice() else { bail!("usage: cargo evaluate DATA_FOLDER") };
    let entries = data.read_dir().with_context(|| format!("cannot read {}", data.display()))?;
    let mut folders = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    folders.push(data.clone());
    folders.sort();

    let (mut measured, mut missed) = (0, Vec::new());
    for (file, measure) in MEASURES {
        for folder in folders.iter().filter(|folder| folder.join(file).is_file()) {
            println!("\n## {}\n", folder.file_name().unwrap_or_default().display());
            missed.extend(measure(&folder.join(file))?);
            measured += 1;
        }
    }
    if measured == 0 {
        bail!("{} holds no data set; docs/evaluation.md lists their files", data.display());
    }
    missed.iter().for_each(|target| eprintln!("missed: {target}"));
    Ok(if missed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The records of a JSON Lines file, which is gzipped if its name says so.
fn records<T: DeserializeOwned>(path: &Path) -> Result<impl Iterator<Item = Result<T>>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let is_gzipped = path.extension().is_some_and(|extension| extension == "gz");
    let text: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let lines = BufReader::new(text).lines().zip(1..);
    Ok(lines.filter(|(line, _)| !line.as_ref().is_ok_and(|it| it.trim().is_empty())).map(
        move |(line, number)| {
            let record = line
                .map_err(anyhow::Error::from)
                .and_then(|it| Ok(flakeline_core::wire::from_json(it.as_bytes())?));
            record.with_context(|| format!("{}, line {number}", path.display()))
        },
    ))
}

/// With the default rules, and an owner for every test.
fn backtest(mode: Mode) -> Backtest {
    let mut policy = Policy::default();
    (policy.quarantine.mode, policy.quarantine.default_owner) = (mode, Some("@owner".into()));
    Backtest::new(Policies::new(policy, Vec::new()).expect("the defaults are valid"))
}

/// The set-up that excuses the most: `auto` mode, every lease renewed, and every run vouched for.
fn lenient_backtest() -> Backtest {
    let mut backtest = backtest(Mode::Auto);
    (backtest.approve, backtest.options.ran_all) = (true, true);
    backtest
}

/// The names of the targets that were not met.
fn missed<const N: usize>(targets: [(bool, &'static str); N]) -> Vec<&'static str> {
    targets.into_iter().filter(|(met, _)| !met).map(|(_, target)| target).collect()
}

/// So many out of so many.
#[derive(Clone, Copy, Debug, Default)]
struct Share {
    part: u32,
    whole: u32,
}

impl Share {
    fn count(&mut self, is_part: bool) {
        (self.part, self.whole) = (self.part + u32::from(is_part), self.whole + 1);
    }

    fn percent(self) -> f64 {
        100.0 * f64::from(self.part) / f64::from(self.whole.max(1))
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} ({:.1}%)", self.part, self.whole, self.percent())
    }
}
