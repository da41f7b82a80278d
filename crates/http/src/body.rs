//! Reads a request's body within limits of size, time and memory.

use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::{Rejection, Result};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);

/// Bytes of bodies that may be held at once, as they were sent.
static ROOM: Semaphore = Semaphore::const_new(512 << 20);
/// A body is largest while it is unpacked and parsed, so only as many are as there are cores to do it.
static CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from)));

/// Gives `parse` the body, decompressed, on a thread that may block. `limit` holds before and after.
pub async fn with_body<T: Send + 'static>(
    request: Request,
    limit: usize,
    parse: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
) -> Result<T> {
    let encoding =
        request.headers().get(header::CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
    let (sent, room) =
        timeout(LONGEST_TRANSFER, receive(request.into_body(), limit)).await.map_err(too_slow)??;
    let core = CORES.acquire().await;
    // The permits move with the work, which goes on even if the caller hangs up.
    let work = tokio::task::spawn_blocking(move || {
        let _held = (room, core);
        match encoding.as_deref() {
            None | Some(b"identity") => parse(&sent),
            Some(b"gzip") => parse(&unpack(flate2::bufread::MultiGzDecoder::new(&*sent), limit)?),
            Some(b"zstd") => parse(&unpack(zstd::Decoder::with_buffer(&*sent).map_err(damaged)?, limit)?),
            Some(_) => Err(Rejection::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Encoding must be zstd or gzip",
            )),
        }
    });
    work.await
        .map_err(|_| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, "the body could not be processed"))?
}

async fn receive(body: Body, limit: usize) -> Result<(Vec<u8>, SemaphorePermit<'static>)> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let take_room = |bytes: usize| {
        ROOM.try_acquire_many(bytes as u32)
            .map_err(|_| Rejection::unavailable("the server is busy; try again"))
    };
    let (mut chunks, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), take_room(0)?);
    while let Some(chunk) = timeout(LONGEST_SILENCE, chunks.next()).await.map_err(too_slow)? {
        let chunk = chunk.map_err(|error| Rejection::bad_request(format!("the body broke off: {error}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        room.merge(take_room(chunk.len())?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, room))
}

fn unpack(decoder: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

fn damaged(error: std::io::Error) -> Rejection {
    Rejection::bad_request(format!("the body is not compressed as its Content-Encoding says: {error}"))
}

fn too_large(limit: usize) -> Rejection {
    let message = format!("the body is over {} MiB, once decompressed; send it in parts", limit >> 20);
    Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

fn too_slow(_: tokio::time::error::Elapsed) -> Rejection {
    Rejection::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")
}
