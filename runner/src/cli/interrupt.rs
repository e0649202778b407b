//! Graceful shutdown on SIGINT and SIGTERM, so that partial results are still reported.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use donegate_core::support::error::{Context, Result};
use donegate_host::Cancel;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Sets `cancel` on the first signal, and terminates the process on the second. Dropping it after a
/// signal re-raises that signal, as shells expect, so declare it before values that need cleanup.
pub struct Interrupt {
    pub cancel: Cancel,
    signal: Arc<AtomicUsize>,
}

impl Interrupt {
    pub fn watch() -> Result<Self> {
        let this = Self { cancel: Cancel::default(), signal: Arc::default() };
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&this.cancel.0))
                .and_then(|_| {
                    flag::register_usize(signal, Arc::clone(&this.signal), signal as usize)
                })
                .and_then(|_| flag::register(signal, Arc::clone(&this.cancel.0)))
                .or_fault("cannot handle signals")?;
        }
        Ok(this)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        if let signal @ 1.. = self.signal.load(Ordering::Relaxed) {
            let _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}
