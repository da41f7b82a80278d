//! GitHub: an issue for each group of unhealthy tests, and a comment on each pull request with failures.
//!
//! A letter only says what to look at. What is written follows from the store, so a late letter undoes nothing.

mod client;
mod comment_text;
mod comments;
mod commits;
mod issue_text;
mod issues;
mod login;
mod tracker;

pub use self::client::Client;
pub use self::comments::Comments;
pub use self::issues::Issues;

/// Under GitHub's 65,536 characters, with room for a closing line.
const MAX_BODY_BYTES: usize = 60_000;

/// Joins whole pieces while they fit, so that no code block is left open.
fn within_limit(pieces: impl IntoIterator<Item = String>) -> String {
    let mut body = String::new();
    for piece in pieces {
        if body.len() + piece.len() > MAX_BODY_BYTES {
            return body + "\nThe rest is left out for length.\n";
        }
        body += &piece;
        body.push('\n');
    }
    body
}
