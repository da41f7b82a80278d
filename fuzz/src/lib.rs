//! What must hold of any input, for every reader.

use flakeline_core::upload::{MAX_MESSAGE_BYTES, MAX_OUTPUT_BYTES, MAX_TRACE_BYTES};
use flakeline_reports::{Options, Summary, read_bytes};
use libfuzzer_sys::Corpus;

/// Formats are recognised by content, so keeping only inputs with `mark` holds the fuzzer to one reader.
pub fn read(input: &[u8], mark: &str) -> Corpus {
    if !input.windows(mark.len()).any(|window| window == mark.as_bytes()) {
        return Corpus::Reject;
    }
    let options = Options {
        repeats_are_retries: input.len() % 3 == 1,
        exit_code: (input.len() % 3 == 2).then_some(0),
        ..Options::default()
    };
    let reading = read_bytes("input", input, &options);
    assert_eq!(reading.sources.len() + reading.unreadable.len(), 1);
    assert!(Summary::of(&reading.tests()).tests <= reading.results.len());
    assert!(reading.errors.iter().all(|error| error.len() <= MAX_MESSAGE_BYTES));
    for result in &reading.results {
        assert!(!result.attempts.is_empty());
        for evidence in result.attempts.iter().filter_map(|attempt| attempt.evidence.as_deref()) {
            assert!(evidence.message.len() <= MAX_MESSAGE_BYTES);
            assert!(evidence.trace.len() <= MAX_TRACE_BYTES);
            assert!(evidence.output.len() <= MAX_OUTPUT_BYTES);
        }
    }
    Corpus::Keep
}
