//! `flakeline export`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use flakeline_core::api::ExportQuery;
use flakeline_core::time::Time;
use flate2::write::GzEncoder;

use crate::app::{App, Exit, parse_time};
use crate::context::RepoFlag;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, gzipped if its name ends in .gz [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only runs from this time on: RFC 3339, or a span before now such as 30d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// Only runs before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    #[command(flatten)]
    repo: RepoFlag,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    anyhow::ensure!(
        !app.json || args.output.is_some(),
        "a history is JSON Lines: drop --json, or add --output"
    );
    let query =
        ExportQuery { repo: args.repo.require(&app.env)?.into(), since: args.since, until: args.until };
    let server = app.server()?;
    let mut history = server.stream("/v1/export", &query)?;
    let Some(path) = args.output else {
        return match io::copy(&mut history, &mut io::stdout().lock()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(blame(error)),
            _ => Ok(Exit::Passed),
        };
    };
    let bytes = save(&mut history, &path)
        .map_err(blame)
        .with_context(|| format!("cannot write {}", path.display()))?;
    app.show(&serde_json::json!({"bytes": bytes}), |screen| {
        screen.line(format_args!("Wrote the history of {} to {}", query.repo, path.display()));
    })
}

/// Tells a server that broke off from a disk that is full.
fn blame(error: io::Error) -> anyhow::Error {
    error.downcast::<crate::server::ServerError>().map_or_else(Into::into, Into::into)
}

/// A file appears only once it is whole, so a broken export neither passes for one nor replaces one.
fn save(history: &mut impl Read, path: &Path) -> io::Result<u64> {
    let is_device = path.metadata().is_ok_and(|metadata| !metadata.is_file()) || path.is_symlink();
    if is_device {
        return write(history, path, path);
    }
    let partial = path.with_added_extension("partial");
    let saved =
        write(history, &partial, path).and_then(|bytes| std::fs::rename(&partial, path).map(|()| bytes));
    if saved.is_err() {
        std::fs::remove_file(&partial).ok();
    }
    saved
}

fn write(history: &mut impl Read, to: &Path, name: &Path) -> io::Result<u64> {
    let mut file = File::create(to)?;
    if name.extension().is_none_or(|extension| extension != "gz") {
        return io::copy(history, &mut file);
    }
    let mut gzip = GzEncoder::new(file, flate2::Compression::new(3));
    let bytes = io::copy(history, &mut gzip)?;
    gzip.finish()?.flush()?;
    Ok(bytes)
}
