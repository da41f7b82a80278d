//! The collector: checks an upload, splits it by shard, and answers once the log has it.

use std::sync::LazyLock;

use axum::extract::{Request, State};
use axum::http::header;
use axum::routing::post;
use axum::{Json, Router};
use flakeline_actions::Parcel;
use flakeline_core::access::Role;
use flakeline_core::api::Receipt;
use flakeline_core::upload::Upload;
use flakeline_core::wire::{self, Packed};
use flakeline_http::{Caller, Result, with_body};
use flakeline_runtime::Context;
use prometheus::{IntCounter, register_int_counter};

static UPLOADS: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("flakeline_uploads_total", "Uploads that the log took").expect("a valid metric")
});
static RESULTS: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("flakeline_results_received_total", "Results in those uploads")
        .expect("a valid metric")
});

pub fn router(context: Context) -> Router {
    LazyLock::force(&UPLOADS);
    LazyLock::force(&RESULTS);
    Router::new().route("/v1/uploads", post(upload)).with_state(context)
}

async fn upload(State(context): State<Context>, caller: Caller, request: Request) -> Result<Json<Receipt>> {
    caller.require(Role::Upload)?;
    let is_packed = request.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == wire::CONTENT_TYPE);
    let (sender, known) = (caller.clone(), context.clone());
    let parcel = with_body(request, wire::MAX_BODY_BYTES, move |body| {
        let mut packed =
            if is_packed { Packed::decode(body)? } else { Packed::new(&Upload::from_json(body)?) };
        sender.vouch(&known, &mut packed.head.run)?;
        Ok(Parcel::new(packed, known.clock.now())?)
    });
    let receipt = parcel.await?.publish(&context).await?;
    UPLOADS.inc();
    RESULTS.inc_by(receipt.results);
    Ok(Json(receipt))
}
