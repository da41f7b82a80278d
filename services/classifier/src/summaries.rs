//! Asks a language model about failures that the rules could not decide.
//!
//! It reads triage events after they are published, in a group of its own, and writes to a table that no rule
//! reads. So whatever the model says, and however long it takes, every verdict is as it would be without it.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use flakeline_bus::{Delivery, Topic, Worker};
use flakeline_core::event::TriageEvent;
use flakeline_core::model::{INSTRUCTIONS, ModelSummary, Question};
use flakeline_core::secrets::Masker;
use flakeline_core::time::DAY;
use flakeline_runtime::Context;
use flakeline_settings::ModelApi;
use flakeline_store::Asking;
use prometheus::{IntCounterVec, register_int_counter_vec};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::mpsc;

/// Questions that may wait for a slow model. Further ones are dropped.
const QUEUE: usize = 200;
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// Logs and stacks are dense, so this errs on the high side.
const BYTES_PER_TOKEN: usize = 2;

static QUESTIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "flakeline_model_questions_total",
        "Failures that a model might sum up",
        &["outcome"]
    )
    .expect("a valid metric")
});

pub async fn run(context: &Context) -> anyhow::Result<()> {
    let Some(api) = context.settings.model.api else { return Ok(()) };
    let timeout = Duration::from_secs(context.settings.model.timeout_seconds);
    // A redirect would take the key to another host.
    let client =
        reqwest::Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none()).build()?;
    let (queue, mut waiting) = mpsc::channel(QUEUE);
    let asker = Asker { context, client, api };
    let ask_each = async {
        while let Some((asking, question)) = waiting.recv().await {
            let outcome = asker.sum_up(asking, question).await.unwrap_or_else(|error| {
                tracing::warn!("a failure got no model summary: {error:#}");
                "failed"
            });
            QUESTIONS.with_label_values(&[outcome]).inc();
        }
    };
    let reader = context.consume(Reader { context: context.clone(), queue });
    tokio::join!(reader, context.shutdown.run_until_cancelled(ask_each)).0
}

struct Reader {
    context: Context,
    queue: mpsc::Sender<(Asking, Question)>,
}

#[async_trait]
impl Worker for Reader {
    type Event = TriageEvent;
    const GROUP: &'static str = "summaries";
    const TOPIC: Topic = Topic::Triage;

    async fn process(&mut self, deliveries: &[Delivery<TriageEvent>]) -> anyhow::Result<()> {
        let now = self.context.clock.now();
        // A model that has just been switched on is not asked about the whole topic.
        for event in deliveries.iter().map(|it| &it.event).filter(|event| now.since(event.at) < DAY) {
            let Some((failure, question)) =
                event.failure.as_ref().zip(Question::about(event, |text| Masker::default().mask(text)))
            else {
                continue;
            };
            let (test, signature) = (event.state.test.clone(), failure.signature.id);
            let asking = Asking {
                test,
                event: event.id,
                signature,
                at: now,
                answered: false,
                tokens: 0,
                summary: None,
            };
            if self.queue.try_send((asking, question)).is_err() {
                QUESTIONS.with_label_values(&["dropped"]).inc();
            }
        }
        Ok(())
    }
}

struct Asker<'a> {
    context: &'a Context,
    client: reqwest::Client,
    api: ModelApi,
}

impl Asker<'_> {
    /// Returns what became of the question.
    async fn sum_up(&self, mut asking: Asking, question: Question) -> anyhow::Result<&'static str> {
        let (store, model, prompt) = (&self.context.store, &self.context.settings.model, question.prompt());
        let (spent, was_asked) = store.model_use(asking.at - DAY, asking.test.id, asking.signature).await?;
        asking.tokens = model
            .max_answer_tokens
            .saturating_add(((INSTRUCTIONS.len() + prompt.len()) / BYTES_PER_TOKEN) as u32);
        if was_asked {
            return Ok("repeated");
        } else if spent + u64::from(asking.tokens) > model.tokens_per_day {
            return Ok("over_budget");
        }
        // Booked first: a question that times out may be billed all the same.
        store.write_asking(asking.clone()).await?;
        let (text, used) = self.ask(&prompt).await?;
        let (written_by_model, event, at) = (model.name.as_str().into(), asking.event, asking.at);
        let summary =
            question.cited_in(&text).map(|cites| ModelSummary { written_by_model, event, at, text, cites });
        let outcome = if summary.is_some() { "kept" } else { "uncited" };
        store
            .write_asking(Asking { answered: true, tokens: used.unwrap_or(asking.tokens), summary, ..asking })
            .await?;
        Ok(outcome)
    }

    /// The answer, and the tokens that it took, where the API says.
    async fn ask(&self, prompt: &str) -> anyhow::Result<(String, Option<u32>)> {
        let model = &self.context.settings.model;
        let (name, limit, user) =
            (&model.name, model.max_answer_tokens, json!({"role": "user", "content": prompt}));
        let request = self.client.post(model.endpoint(self.api));
        let request = match (self.api, model.key.as_ref().map(ExposeSecret::expose_secret)) {
            (ModelApi::Anthropic, Some(key)) => request.header("x-api-key", key),
            (ModelApi::OpenAi, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        };
        let request = match self.api {
            ModelApi::Anthropic => request.header("anthropic-version", "2023-06-01").json(
                &json!({"model": name, "max_tokens": limit, "system": INSTRUCTIONS, "messages": [user]}),
            ),
            ModelApi::OpenAi => {
                let system = json!({"role": "system", "content": INSTRUCTIONS});
                request
                    .json(&json!({"model": name, "max_completion_tokens": limit, "messages": [system, user]}))
            }
        };
        let (mut response, mut body) = (request.send().await?.error_for_status()?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_RESPONSE_BYTES, "its answer is over {MAX_RESPONSE_BYTES} bytes");
        }
        let body: Value = serde_json::from_slice(&body).context("its answer is not JSON")?;
        let (text, counts) = match self.api {
            ModelApi::Anthropic => {
                let blocks = body["content"].as_array().into_iter().flatten();
                (
                    blocks.filter_map(|block| block["text"].as_str()).collect(),
                    ["input_tokens", "output_tokens"],
                )
            }
            ModelApi::OpenAi => {
                let text = body["choices"][0]["message"]["content"].as_str().unwrap_or_default();
                (text.to_owned(), ["prompt_tokens", "completion_tokens"])
            }
        };
        let used = counts
            .into_iter()
            .map(|count| body["usage"][count].as_u64())
            .try_fold(0, |sum: u64, it| sum.checked_add(it?));
        Ok((text, used.and_then(|used| u32::try_from(used).ok()).filter(|&used| used > 0)))
    }
}
