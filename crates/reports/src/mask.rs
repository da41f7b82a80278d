//! The caller's way of hiding secrets. It runs before text is cut, since half a secret matches no pattern.

use std::fmt;
use std::sync::Arc;

use flakeline_core::upload::keep_both_ends;

type Hide = dyn Fn(&mut String) + Send + Sync;

/// The default hides nothing.
#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Hide>>);

impl Mask {
    /// `hide` may be given text that it has already seen.
    pub fn new(hide: impl Fn(&mut String) + Send + Sync + 'static) -> Mask {
        Mask(Some(Arc::new(hide)))
    }

    /// Hides the secrets in `text`, and then cuts it to `limit` bytes.
    pub(crate) fn cut(&self, text: &mut String, limit: usize) {
        if let Some(hide) = self.0.as_ref().filter(|_| !text.is_empty()) {
            hide(text);
        }
        keep_both_ends(text, limit);
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mask").finish_non_exhaustive()
    }
}
