//! Installs the programs that the build and the tests need.
//!
//! The tests fetch the rest on first use, into the same cache: ClickHouse with npm, and Kafka with Maven.

use crate::Result;
use crate::shell::{self, command, succeeds, tools_dir};

/// A command that succeeds when the need is met, and the package that meets it.
type Need = (&'static str, &'static str);

const RUSTUP: &[Need] = &[("cargo fmt --version", "rustfmt"), ("cargo clippy --version", "clippy")];

const DEBIAN: &[Need] = &[
    ("c++ --version", "build-essential"),
    ("make --version", "make"),
    ("pkg-config --version", "pkg-config"),
    ("pkg-config --exists openssl", "libssl-dev"),
    ("pkg-config --exists zlib", "zlib1g-dev"),
    ("git --version", "git"),
    ("which ps", "procps"),
    ("javac -version", "default-jdk-headless"),
    ("go version", "golang-go"),
    ("python3 -m ensurepip --version", "python3-venv"),
    ("which mvn", "maven"),
    ("which npm", "npm"),
    ("which chromium", "chromium"),
    ("which prometheus promtool", "prometheus"),
];

const CONDA_FORGE: &[Need] = &[
    ("which helm", "kubernetes-helm"),
    ("which kube-apiserver", "kubernetes-server"),
    ("which etcd", "etcd"),
    ("which docker-compose", "docker-compose"),
    ("which actionlint", "actionlint"),
    ("which shellcheck", "shellcheck"),
    ("which cargo-deny", "cargo-deny"),
    ("which ruff", "ruff"),
    ("which biome", "biome"),
];

pub fn run() -> Result {
    install(RUSTUP, &["rustup"], |_, components| {
        shell::run(command("rustup component add").args(components))
    })?;
    install(DEBIAN, &["apt-get"], |_, packages| {
        let sudo = if succeeds("test -w /var/lib/dpkg") { "" } else { "sudo" };
        shell::run(&mut command(&format!("{sudo} apt-get -qq update")))?;
        let install = "env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends";
        shell::run(command(&format!("{sudo} {install}")).args(packages))
    })?;
    install(CONDA_FORGE, &["micromamba", "mamba", "conda"], |conda, packages| {
        let verb = if tools_dir().join("conda-meta").exists() { "install" } else { "create" };
        let line = format!("{conda} {verb} --yes --quiet --override-channels --channel conda-forge --prefix");
        shell::run(command(&line).arg(tools_dir()).args(packages))
    })
}

/// Hands what is missing to `add`, with the first of `installers` that this machine has.
fn install(needs: &[Need], installers: &[&str], add: impl Fn(&str, &[&str]) -> Result) -> Result {
    let missing: Vec<_> =
        needs.iter().filter(|(probe, _)| !succeeds(probe)).map(|&(_, package)| package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    match installers.iter().find(|installer| succeeds(&format!("which {installer}"))) {
        Some(installer) => add(installer, &missing),
        None => Err(format!(
            "install {} so that it is on the PATH, or install {} and run this again",
            missing.join(", "),
            installers.join(" or ")
        )),
    }
}
