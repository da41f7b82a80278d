//! The runners that write reports, and what their exit codes mean.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Runner {
    Bazel,
    Ctest,
    Cypress,
    /// `dotnet test`, on VSTest or Microsoft.Testing.Platform.
    Dotnet,
    /// `go test`, alone or under gotestsum.
    Go,
    GoogleTest,
    Jest,
    Mocha,
    Nextest,
    Node,
    Nunit,
    Phpunit,
    Playwright,
    Pytest,
    Rspec,
    Surefire,
    TestNg,
    Vitest,
    Xcode,
    Xunit,
    /// The report does not say. Gradle is one of these.
    #[default]
    Unknown,
}

impl Runner {
    /// From the name that a report gives its tool.
    pub(crate) fn named(tool: &str) -> Runner {
        match tool.to_lowercase().split([' ', '-', '.']).next().unwrap_or_default() {
            "cypress" => Runner::Cypress,
            "dotnet" | "mstest" => Runner::Dotnet,
            "go" | "gotest" => Runner::Go,
            "jest" => Runner::Jest,
            "mocha" => Runner::Mocha,
            "nunit" => Runner::Nunit,
            "playwright" => Runner::Playwright,
            "pytest" => Runner::Pytest,
            "vitest" => Runner::Vitest,
            "xunit" => Runner::Xunit,
            _ => Runner::Unknown,
        }
    }

    /// Whether `exit_code` says "tests failed" and nothing worse, given how many cases failed.
    pub fn is_ordinary_failure(self, exit_code: i32, failed_tests: usize) -> bool {
        // From 126 on, a shell means "cannot run" or a signal, whatever the count.
        let is_the_count = (1..126).contains(&exit_code) && usize::try_from(exit_code) == Ok(failed_tests);
        match self {
            // Bazel's 1 is a failed build.
            Runner::Bazel => exit_code == 3,
            Runner::Ctest => exit_code == 8,
            Runner::Nextest => exit_code == 100,
            // fastlane turns xcodebuild's 65 into 1.
            Runner::Xcode => matches!(exit_code, 1 | 65),
            // 2 is PHPUnit's "a test threw", and Microsoft.Testing.Platform's "a test failed".
            Runner::Phpunit | Runner::Dotnet | Runner::Xunit => matches!(exit_code, 1 | 2),
            // These exit with their number of failures, which a wrapping script often turns into 1.
            Runner::Mocha | Runner::Cypress | Runner::Nunit => exit_code == 1 || is_the_count,
            // A bit mask: 1 for failures, 2 for skips.
            Runner::TestNg => matches!(exit_code, 1 | 3),
            _ => exit_code == 1,
        }
    }
}
