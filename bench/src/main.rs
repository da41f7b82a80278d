//! The benchmark. Servers, clients and this program all share the machine. A wrong count stops it.

mod baselines;
mod client;
mod endurance;
mod formats;
mod load;
mod pipeline;
mod queries;
mod report;
mod shapes;
mod workload;

use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// Sustained load through Kafka, the storage that it takes, and ClickHouse's own Kafka engine beside it
    Cluster,
    /// Queries on a billion stored results
    Queries,
    /// From an upload until the gate sees its transition, under load
    Latency,
    /// Uploads of 50 tests
    Small,
    /// A scorer's memory with a million tests, and its restart
    Memory,
    /// JUnit files through `upload --wait`, and a plain insert beside it
    Upload,
    /// `inspect`, and Codecov's parser beside it
    Inspect,
    /// `inspect` on the other formats
    Formats,
    Gate,
    Backtest,
    /// Unusual inputs, each at two sizes
    Shapes,
    /// Over 200 seeded faults, on three brokers. Only when it is named
    Faults,
    /// Twenty minutes at half of full load. Only when it is named
    Soak,
}

#[derive(Parser)]
#[command(name = "cargo xtask bench")]
struct Options {
    /// All of them, if none is named
    parts: Vec<Part>,
    /// How long the sustained load lasts
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Results a second. A quarter more is packed for `cluster`, and `latency` and `soak` send half
    #[arg(long, default_value_t = 2_000_000)]
    full_load: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[tokio::main]
async fn main() {
    let options = Options::parse();
    println!("{} cores, seed {}", std::thread::available_parallelism().map_or(0, usize::from), options.seed);
    let usual: Vec<_> = Part::value_variants()
        .iter()
        .copied()
        .filter(|it| !matches!(it, Part::Faults | Part::Soak))
        .collect();
    for part in if options.parts.is_empty() { &usual } else { &options.parts } {
        println!("\n{part:?}");
        match part {
            Part::Cluster => pipeline::sustained(&options).await,
            Part::Queries => queries::run(&options).await,
            Part::Latency => pipeline::latency(&options).await,
            Part::Small => pipeline::small_uploads(&options).await,
            Part::Memory => pipeline::memory(&options).await,
            Part::Upload => client::upload(&options).await,
            Part::Inspect => client::inspect(&options).await,
            Part::Formats => formats::measure().await,
            Part::Gate => client::gate(&options).await,
            Part::Backtest => client::backtest(&options).await,
            Part::Faults => endurance::faults(&options).await,
            Part::Soak => endurance::soak(&options).await,
            Part::Shapes => shapes::run(&options).await,
        }
    }
}
