//! Streams a repository's stored history as a history file.

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use flakeline_core::access::Role;
use flakeline_core::api::ExportQuery;
use flakeline_core::rename::Stored;
use flakeline_http::{Caller, Params, Result};
use flakeline_runtime::Context;
use futures_util::stream;

/// A failure after the first page breaks the connection, so that a short file cannot pass for a whole one.
pub async fn history(
    State(context): State<Context>,
    caller: Caller,
    Params(query): Params<ExportQuery>,
) -> Result<impl IntoResponse> {
    caller.require_in(Role::Read, Some(&query.repo))?;
    let mut history = context.store.history(query.repo, query.since, query.until);
    let first = history.next_page().await?;
    let pages = stream::try_unfold((history, first), async |(mut history, page)| {
        if page.is_empty() {
            return Ok::<_, flakeline_store::Error>(None);
        }
        let next = history.next_page().await?;
        Ok(Some((tokio::task::block_in_place(|| lines(&page)), (history, next))))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pages)))
}

fn lines(uploads: &[Stored]) -> Vec<u8> {
    let mut lines = Vec::new();
    for Stored { upload, .. } in uploads {
        serde_json::to_writer(&mut lines, upload).expect("an upload is valid JSON");
        lines.push(b'\n');
    }
    lines
}
