use secrecy::SecretString;
use serde::Deserialize;

use crate::http::{check_token, check_url};
use crate::{Error, require};

/// The language model that sums up failures which the rules cannot decide.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// Unset, no model is asked.
    pub api: Option<ModelApi>,
    pub name: String,
    /// The API's base, with or without `/v1`. Its maker's own when unset.
    pub url: Option<String>,
    pub key: Option<SecretString>,
    /// Questions and answers together, in any 24 hours.
    pub tokens_per_day: u64,
    pub max_answer_tokens: u32,
    pub timeout_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelApi {
    Anthropic,
    OpenAi,
}

impl Default for Model {
    fn default() -> Self {
        Model {
            api: None,
            name: String::new(),
            url: None,
            key: None,
            tokens_per_day: 200_000,
            max_answer_tokens: 400,
            timeout_seconds: 30,
        }
    }
}

impl Model {
    /// Where questions are sent.
    pub fn endpoint(&self, api: ModelApi) -> String {
        let (usual, path) = match api {
            ModelApi::Anthropic => ("https://api.anthropic.com", "/messages"),
            ModelApi::OpenAi => ("https://api.openai.com", "/chat/completions"),
        };
        let base = self.url.as_deref().unwrap_or(usual).trim_end_matches('/').trim_end_matches(path);
        let has_version = base.split('/').skip(3).any(|part| part.starts_with("v1"));
        format!("{base}{}{path}", if has_version { "" } else { "/v1" })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_half_set = self.api.is_none() && (self.url.is_some() || !self.name.is_empty());
        require(!is_half_set, "model.api", "expected anthropic or openai")?;
        require(self.api.is_none() || !self.name.is_empty(), "model.name", "expected the model's name")?;
        require(self.max_answer_tokens > 0, "model.max_answer_tokens", "must be above zero")?;
        require((1..=600).contains(&self.timeout_seconds), "model.timeout_seconds", "must be from 1 to 600")?;
        check_token("model.key", self.key.as_ref())?;
        self.url.as_deref().map_or(Ok(()), |url| check_url("model.url", url))
    }
}
