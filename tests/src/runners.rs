//! Real test runners, installed into the user's cache on first use, and the projects in `tests/samples`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, process};

use tempfile::TempDir;
use tokio::process::Command;

use crate::{Output, Stack, project_root, scratch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Pytest,
    Playwright,
    Go,
    Maven,
}

impl Runner {
    /// Its folder in `tests/samples`, and the file there that says what to install.
    fn files(self) -> (&'static str, &'static str) {
        match self {
            Runner::Pytest => ("pytest", "requirements.txt"),
            Runner::Playwright => ("playwright", "package.json"),
            Runner::Go => ("go", "go.mod"),
            Runner::Maven => ("maven", "pom.xml"),
        }
    }

    fn installer(self) -> &'static str {
        match self {
            Runner::Pytest => "python3 -m venv venv && venv/bin/pip install --quiet -r requirements.txt",
            Runner::Playwright => "npm install --no-package-lock --no-audit --no-fund --ignore-scripts",
            // Neither fetches or builds all that it needs until it has run a test.
            Runner::Go => "go test -run Steady ./...",
            Runner::Maven => "mvn --batch-mode --quiet test -Dtest=CartTest#steady",
        }
    }

    /// The arguments of `flakeline run` that run its project, up to the end of its command. The runner's own may follow.
    pub fn arguments(self) -> &'static str {
        match self {
            Runner::Pytest => "--report report.xml -- pytest -q --junitxml=report.xml",
            Runner::Playwright => "--report report.json -- playwright test",
            Runner::Go => "--tee report.json -- go test -json -count=1 ./...",
            Runner::Maven => "--report target/surefire-reports -- mvn --batch-mode --offline --quiet test",
        }
    }

    fn sample(self) -> PathBuf {
        project_root().join("tests/samples").join(self.files().0)
    }

    /// Where it is installed. Blocks while it, or another process, installs it.
    pub fn install(self) -> PathBuf {
        let (name, manifest) = self.files();
        let version =
            xxhash_rust::xxh3::xxh3_64(&fs::read(self.sample().join(manifest)).expect("a manifest"));
        let cache = flakeline_store::embedded::cache_dir().expect("a cache folder");
        let folder = cache.join(format!("{name}-{version:016x}"));
        fs::create_dir_all(&folder).expect("a folder in the cache");
        let mark = File::options().create(true).append(true).open(folder.join("installed")).expect("a mark");
        mark.lock().expect("a lock");
        if mark.metadata().expect("the mark's size").len() == 0 {
            copy(&self.sample(), &folder);
            shell(self.installer(), &folder);
            mark.set_len(1).expect("a mark");
        }
        folder
    }
}

/// A copy of a runner's project, committed to `main` in a new repository in which `@acme/cart` owns everything.
pub struct Sample {
    installed: PathBuf,
    scratch: TempDir,
}

impl Sample {
    pub async fn new(runner: Runner) -> Sample {
        let installed = tokio::task::spawn_blocking(move || runner.install()).await.expect("it installs");
        let sample = Sample { installed, scratch: scratch() };
        copy(&runner.sample(), &sample.dir());
        if runner == Runner::Playwright {
            let modules = [&sample.installed, &sample.dir()].map(|folder| folder.join("node_modules"));
            std::os::unix::fs::symlink(&modules[0], &modules[1]).expect("a link");
        }
        sample.write("CODEOWNERS", "* @acme/cart\n");
        sample.write(".gitignore", "node_modules\ntarget\ntest-results\nreport.*\n__pycache__\n");
        shell("git init -q -b main && git remote add origin git@example.com:acme/shop.git", &sample.dir());
        sample.commit("Add the cart");
        sample
    }

    pub fn dir(&self) -> PathBuf {
        self.scratch.path().join("shop")
    }

    pub fn write(&self, name: &str, contents: &str) {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs::write(path, contents))
            .expect("a file");
    }

    pub fn commit(&self, subject: &str) {
        let git = "git -c user.name=CI -c user.email=ci@example.com -c commit.gpgsign=false";
        shell(&format!("git add -A && {git} commit -q --allow-empty -m '{subject}'"), &self.dir());
    }

    /// Puts `command` in the project with the runner on its path. The flaky test fails its next `failures` tries.
    pub fn enter<'a>(&self, command: &'a mut Command, failures: u32) -> &'a mut Command {
        let attempts = self.scratch.path().join("attempts");
        fs::write(&attempts, "").expect("a file");
        let own = ["venv/bin", "node_modules/.bin"].map(|folder| self.installed.join(folder));
        let path = env::join_paths(own.into_iter().chain(env::split_paths(&machine_path()))).expect("a path");
        command.current_dir(self.dir()).env("PATH", path).env("ATTEMPTS_FILE", attempts);
        command.env("FLAKY_FAILURES", failures.to_string()).envs(chromium().map(|path| ("CHROMIUM", path)));
        // A JVM that lives for seconds spends most of them optimising.
        command.env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    }
}

/// Runs a script of `tests/scripts` in Node, against a stack. It may import what the Playwright sample installs.
pub async fn script(name: &str, stack: &Stack, arguments: &[&str]) -> Output {
    let sample = Sample::new(Runner::Playwright).await;
    fs::copy(project_root().join("tests/scripts").join(name), sample.dir().join(name)).expect("a script");
    let mut node = crate::command("node");
    sample.enter(&mut node, 0).env("FLAKELINE_URL", stack.url()).env("FLAKELINE_TOKEN", stack.token());
    crate::run_patiently(node.arg(name).args(arguments)).await
}

fn machine_path() -> OsString {
    env::var_os("PATH").unwrap_or_default()
}

pub fn chromium() -> Option<PathBuf> {
    env::split_paths(&machine_path()).map(|folder| folder.join("chromium")).find(|path| path.is_file())
}

/// With the machine's whole environment, which says where its registries are.
fn shell(script: &str, folder: &Path) {
    let output =
        process::Command::new("sh").args(["-c", script]).current_dir(folder).output().expect("a shell");
    let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success(),
        "`{script}` failed; `cargo xtask setup` installs its tools\n{}",
        said.concat()
    );
}

fn copy(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.expect("a readable sample");
        let target = to.join(entry.path().strip_prefix(from).expect("it lies below"));
        let copied = if entry.file_type().is_dir() {
            fs::create_dir_all(target)
        } else {
            fs::copy(entry.path(), target).map(drop)
        };
        copied.expect("a copy");
    }
}
