//! Names that change on every run, and so can never build a history.

use flakeline_core::upload::TestResult;

use crate::text::pattern;

pub fn warning(results: &[TestResult]) -> Option<String> {
    let mut unstable = results.iter().filter(|result| may_change(&result.name) && changes(&result.name));
    let first = unstable.next()?;
    Some(format!(
        "{} test name(s) seem to hold an address, a time or a random id, such as {:?} in {:?}. \
         A name that changes on every run can never build a history: give such cases fixed ids",
        unstable.count() + 1,
        first.name,
        first.suite,
    ))
}

/// A quick test that spares most names the pattern.
fn may_change(name: &str) -> bool {
    let (digits, marks) = name.bytes().fold((0_u32, false), |(digits, marks), byte| {
        (digits + u32::from(byte.is_ascii_digit()), marks | matches!(byte, b'@' | b'/'))
    });
    digits >= 10 || digits > 0 && (marks || name.contains("0x"))
}

fn changes(name: &str) -> bool {
    let changing = pattern!(
        r"(?x-u)
          at\ 0x[0-9a-fA-F]{6,} | :0x[0-9a-f]{8,} | \b0x(?:7f|55|56|c0)[0-9a-f]{8,}\b  # an object's address
        | [\w;]@[0-9a-f]{6,8}\b                                        # Java's identity hash
        | 20\d\d-\d\d-\d\d[T\ _]\d\d[:-]\d\d[:-]\d\d                   # a timestamp
        | (?:\b|_)(?:1[6-9]|2[01])\d{8}(?:\d{3})?(?:\b|_)              # Unix time
        | [0-9a-f]{8}-[0-9a-f]{4}-[47][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}  # a random UUID
        | /tmp/(?:tmp|pytest-of-|go-build|junit)\w | /var/folders/"
    );
    changing.is_match(name)
}
