//! The repository's files, as the job sees them.

mod codeowners;
pub mod sources;

use std::path::{Path, PathBuf};

pub use self::codeowners::CodeOwners;
use self::codeowners::Dialect;
use crate::env::Env;
use crate::git::Git;
use crate::{output, text_file};

/// GitHub ignores a CODEOWNERS file from this size on.
const MAX_CODEOWNERS_MEGABYTES: u64 = 3;
const WORKSPACES: [&str; 4] =
    ["GITHUB_WORKSPACE", "CI_PROJECT_DIR", "BUILDKITE_BUILD_CHECKOUT_PATH", "WORKSPACE"];

#[derive(Clone)]
pub struct Checkout {
    pub root: PathBuf,
    pub working_folder: PathBuf,
    has_git: bool,
    /// The root as runners print it, each with a separator at its end.
    prefixes: Vec<String>,
}

impl Checkout {
    pub fn find(env: &Env) -> Checkout {
        Checkout::around(&std::env::current_dir().unwrap_or_default(), env)
    }

    pub fn around(folder: &Path, env: &Env) -> Checkout {
        let git_root = folder.ancestors().find(|above| above.join(".git").exists());
        let workspaces = || WORKSPACES.iter().filter_map(|name| env.get(name)).map(Path::new);
        let root = git_root.or_else(|| workspaces().find(|path| folder.starts_with(path))).unwrap_or(folder);
        // A shell or CI system may know the same folder by a path through a symbolic link.
        let others =
            workspaces().chain(env.get("PWD").into_iter().flat_map(|pwd| Path::new(pwd).ancestors()));
        let aliases =
            others.filter(|path| *path != root && path.canonicalize().is_ok_and(|real| real == root));
        let mut prefixes = Vec::new();
        for path in aliases.chain([root]).filter(|path| path.parent().is_some()) {
            let native = format!("{}{}", path.display(), std::path::MAIN_SEPARATOR);
            let slashed = native.replace('\\', "/");
            prefixes.extend([format!("file:///{}", slashed.trim_start_matches('/')), slashed, native]);
        }
        prefixes.dedup();
        Checkout {
            root: root.to_owned(),
            working_folder: folder.to_owned(),
            has_git: git_root.is_some(),
            prefixes,
        }
    }

    pub fn git(&self) -> Option<Git<'_>> {
        self.has_git.then(|| Git::at(&self.root))
    }

    pub fn looks_like_a_repository(&self) -> bool {
        let mut places = [Dialect::GitHub, Dialect::GitLab].into_iter().flat_map(Dialect::places);
        self.has_git || places.any(|place| self.root.join(place).is_file())
    }

    /// A path as the repository spells it, if it lies inside. A relative one starts at the working folder.
    pub fn relative(&self, path: &Path) -> Option<String> {
        let mut inside = PathBuf::new();
        for part in self.working_folder.join(path).components() {
            if part == std::path::Component::ParentDir {
                inside.pop();
            } else {
                inside.push(part);
            }
        }
        Some(inside.strip_prefix(&self.root).ok()?.to_string_lossy().replace('\\', "/"))
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        text.contains(std::path::MAIN_SEPARATOR) && self.prefixes.iter().any(|prefix| text.contains(prefix))
    }

    /// Drops the root from the paths in a message, so that a signature survives another checkout folder.
    pub fn make_paths_relative(&self, text: &mut String) {
        for prefix in &self.prefixes {
            if !text.contains(prefix) {
                continue;
            }
            let (mut kept, mut from) = (String::with_capacity(text.len()), 0);
            for (at, _) in text.match_indices(prefix) {
                // With a root of `/app`, `/usr/app/x` and `http://host/app/x` are something else.
                if !text[..at].ends_with(|c: char| c.is_alphanumeric() || "._-/".contains(c)) {
                    kept.push_str(&text[from..at]);
                    from = at + prefix.len();
                }
            }
            *text = kept + &text[from..];
        }
    }

    /// Outside either host's CI, the file's place and its sections tell whose rules apply.
    pub fn code_owners(&self, env: &Env) -> Option<CodeOwners> {
        let on_gitlab = env.is_on("GITLAB_CI");
        let hosts =
            if on_gitlab { [Dialect::GitLab, Dialect::GitHub] } else { [Dialect::GitHub, Dialect::GitLab] };
        let (host, place) = hosts.into_iter().find_map(|host| {
            Some((host, host.places().into_iter().find(|place| self.root.join(place).is_file())?))
        })?;
        let text = text_file::read(&self.root.join(place), MAX_CODEOWNERS_MEGABYTES)
            .inspect_err(|error| output::warn(format_args!("tests get no owners: {error:#}")))
            .ok()?;
        let may_be_gitlab = !env.is_on("GITHUB_ACTIONS") && !place.starts_with(".github");
        let is_gitlab =
            may_be_gitlab && (codeowners::has_sections(&text) || self.root.join(".gitlab-ci.yml").exists());
        Some(CodeOwners::parse(&text, if is_gitlab { Dialect::GitLab } else { host }))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_paths_under_the_root_become_relative() {
        let checkout = Checkout::around(Path::new("/no-such-app"), &Env::default());
        let mut text =
            "at (/no-such-app/a.js:1) file:///no-such-app/b.js /usr/no-such-app/c http://h/no-such-app/d"
                .to_owned();
        checkout.make_paths_relative(&mut text);
        assert_eq!(text, "at (a.js:1) b.js /usr/no-such-app/c http://h/no-such-app/d");
    }
}
