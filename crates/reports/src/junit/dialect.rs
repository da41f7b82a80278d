//! The marks by which each writer of JUnit XML gives itself away.

use crate::Runner;
use crate::paths::is_script;
use crate::text::pattern;
use crate::xml::Element;

/// From a `testsuites` or `testsuite` element.
pub fn of_group(group: &Element) -> Runner {
    let is_suite = group.name == "testsuite";
    match group.get("name") {
        "pytest" | "pytest tests" => Runner::Pytest,
        "jest tests" => Runner::Jest,
        "vitest tests" => Runner::Vitest,
        "Mocha Tests" | "Root Suite" => Runner::Mocha,
        "nextest-run" => Runner::Nextest,
        "AllTests" if group.has("disabled") => Runner::GoogleTest,
        name if name.trim_end_matches(|c: char| c.is_ascii_digit()) == "rspec" => Runner::Rspec,
        name if name.ends_with(".xctest") || name.starts_with("xcresult") => Runner::Xcode,
        _ if group.get("xsi:noNamespaceSchemaLocation").contains("surefire") => Runner::Surefire,
        _ if !is_suite && group.has("uuid") && group.has("timestamp") => Runner::Nextest,
        // `junit_suite_name` can be anything, but nobody else puts the counts in this order.
        _ if group.keys().take(5).eq(["name", "errors", "failures", "skipped", "tests"])
            && group.has("hostname") =>
        {
            Runner::Pytest
        }
        // Playwright always writes both, empty unless they are configured.
        _ if !is_suite
            && group.has("id")
            && group.has("name")
            && group.has("skipped")
            && group.has("errors") =>
        {
            Runner::Playwright
        }
        _ if is_suite && group.has("assertions") && group.get("file").ends_with(".php") => Runner::Phpunit,
        _ => Runner::Unknown,
    }
}

pub fn of_property(name: &str) -> Runner {
    match name {
        "go.version" => Runner::Go,
        _ if name.starts_with("surefire.") => Runner::Surefire,
        _ => Runner::Unknown,
    }
}

/// From a `testcase`, for writers whose suites look like anyone's.
pub fn of_case(class: &str, name: &str, status: &str, file: &str, in_root_suite: bool) -> Runner {
    if class == "test"
        && status.is_empty()
        && (file.is_empty() || is_script(file))
        && !name.starts_with("test_")
    {
        Runner::Node
    } else if in_root_suite && class == name && matches!(status, "run" | "fail" | "notrun" | "disabled") {
        Runner::Ctest
    } else if file.ends_with(".swift") || !in_root_suite && name.ends_with("()") && !class.contains('.') {
        Runner::Xcode
    } else {
        Runner::Unknown
    }
}

/// Firebase Test Lab names a suite after its device: model, version, locale and orientation.
pub fn is_device(suite: &str) -> bool {
    (suite.contains("-portrait") || suite.contains("-landscape"))
        && pattern!(r"^\S+-[\d.]+-\w+-(?:portrait|landscape)$").is_match(suite)
}
