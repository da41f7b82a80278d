//! Takes out what must not leave the job: secrets, and the folder that this checkout happens to be in.

use flakeline_core::Text;
use flakeline_core::secrets::Masker;
use flakeline_core::upload::TestResult;
use rayon::prelude::*;

use super::prepare::evidence_of;
use crate::checkout::Checkout;
use crate::env::Env;

/// Below so many results, starting threads costs more than it saves.
const WORTH_THREADS: usize = 10_000;

pub struct Scrubber {
    masker: Masker,
    checkout: Checkout,
}

impl Scrubber {
    pub fn new(checkout: &Checkout, env: &Env) -> Self {
        Scrubber { masker: Masker::new(env.iter()), checkout: checkout.clone() }
    }

    /// Readers call this before they cut a text, since half a secret is no longer recognised.
    pub fn text(&self, text: &mut String) {
        self.masker.mask(text);
        self.checkout.make_paths_relative(text);
    }

    /// A parameter may put a secret or a path into a name.
    pub fn names(&self, results: &mut [TestResult]) {
        if results.len() < WORTH_THREADS {
            self.names_of(results);
        } else {
            results.par_chunks_mut(WORTH_THREADS / 4).for_each(|results| self.names_of(results));
        }
    }

    fn names_of(&self, results: &mut [TestResult]) {
        for neighbours in results.chunk_by_mut(|a, b| a.suite == b.suite) {
            let suite = self.masker.masked_name(&neighbours[0].suite).map(Text::from);
            for result in neighbours {
                suite.iter().for_each(|suite| result.suite.clone_from(suite));
                self.name(&mut result.name);
                result.tags.iter_mut().for_each(|tag| self.name(tag));
                for attachment in evidence_of(result).flat_map(|evidence| &mut evidence.attachments) {
                    self.text(&mut attachment.name);
                    self.text(&mut attachment.path);
                }
            }
        }
    }

    fn name(&self, name: &mut Text) {
        if self.checkout.is_named_in(name) {
            let mut relative = name.to_string();
            self.checkout.make_paths_relative(&mut relative);
            *name = if relative.is_empty() { ".".into() } else { relative.into() };
        }
        if let Some(masked) = self.masker.masked_name(name) {
            *name = masked.into();
        }
    }
}
