//! Log lines that requests cause, and that a flood must not multiply.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(10);

/// One kind of warning. After each line it is silent for a while.
#[derive(Default)]
pub struct Warning(Mutex<Option<Instant>>);

impl Warning {
    pub fn log(&self, text: impl Display) {
        if let Ok(mut last) = self.0.try_lock()
            && last.is_none_or(|last| last.elapsed() >= PAUSE)
        {
            *last = Some(Instant::now());
            tracing::warn!("{text}");
        }
    }
}
