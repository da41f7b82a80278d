//! What every command is given, and how it ends.

use std::time::{Duration, SystemTime};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use flakeline_core::Text;
use flakeline_core::time::Time;
use serde::Serialize;

use crate::env::Env;
use crate::output::{self, Screen};
use crate::server::{Server, ServerError};

const USUAL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct App {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// How long to keep trying the server [default: 10s in all for gate and run, else 60s a request]
    #[arg(long, global = true, value_name = "DURATION", value_parser = parse_duration)]
    pub server_timeout: Option<Duration>,
    #[arg(skip = Env::of_process())]
    pub env: Env,
}

impl App {
    pub fn server(&self) -> anyhow::Result<Server> {
        Server::new(&self.env, self.server_timeout.unwrap_or(USUAL_PATIENCE))
    }

    /// Prints `document` with `--json`, and otherwise what `write` makes of it.
    pub fn show(&self, document: &impl Serialize, write: impl FnOnce(&mut Screen)) -> anyhow::Result<Exit> {
        if self.json {
            output::json(document)?;
        } else {
            let mut screen = Screen::default();
            write(&mut screen);
            screen.print();
        }
        Ok(Exit::Passed)
    }

    /// Who is at the keyboard, for the audit trail.
    pub fn user(&self) -> Option<Text> {
        let names = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "BUILDKITE_BUILD_CREATOR", "USER", "USERNAME"];
        self.env.first(&names).map(Text::from)
    }
}

/// `90s`, `7d`, `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(100 * 366 * 24);
    match humantime::parse_duration(text) {
        Ok(span) if span.is_zero() || span > LONGEST => Err("must be above zero and under a century".into()),
        parsed => parsed.map_err(|error| format!("{error}; expected a duration such as 90s or 7d")),
    }
}

/// Parses the name of a variant, so that help and completions list them. A dash may stand for an underscore.
pub fn one_of<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    let spellings = move |variant: T| {
        let dashed: &'static str = name(variant).replace('_', "-").leak();
        PossibleValue::new(name(variant)).alias(dashed)
    };
    PossibleValuesParser::new(all.iter().copied().map(spellings)).map(move |text| {
        let mut variants = all.iter().copied();
        variants.find(|&variant| spellings(variant).matches(&text, false)).expect("it is a possible value")
    })
}

/// A time in RFC 3339, or a span before now, such as `2h`.
pub fn parse_time(text: &str) -> Result<Time, String> {
    let ago =
        || parse_duration(text.trim_end_matches("ago")).map(|span| Time::from(SystemTime::now()) - span);
    text.parse().or_else(|error| ago().map_err(|_| format!("{error}, or a span before now, such as 2h")))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Blocked = 1,
    BadInput = 2,
    NoServer = 3,
}

impl Exit {
    pub fn of_error(error: &anyhow::Error) -> Exit {
        match error.downcast_ref::<ServerError>() {
            Some(refusal) if !refusal.blames_input() => Exit::NoServer,
            _ => Exit::BadInput,
        }
    }
}
