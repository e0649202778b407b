//! Validates the criteria's modules before a command relies on them.

use std::time::Duration;

use donegate_core::criteria::Diagnostic;
use donegate_core::gate::Gate;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::format_one_line;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// [`Gate::diagnose_modules`], with a spinner on a terminal while a module compiles.
pub fn diagnose_modules(gate: &Gate) -> Result<Vec<Diagnostic>> {
    let mut spinner = None;
    gate.diagnose_modules(&state_dir()?, &mut |name| {
        let spinner = spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.expect("the template is valid"))
                .with_finish(ProgressFinish::AndClear);
            if !spinner.is_hidden() {
                spinner.enable_steady_tick(Duration::from_millis(100));
            }
            spinner
        });
        let name = format_one_line(name, 200);
        spinner.set_message(format!("first run: compiling `{name}` to native code"));
    })
}

/// Fails as invalid criteria if [`diagnose_modules`] finds a problem.
pub fn validate_modules(gate: &Gate) -> Result<()> {
    let lines: Vec<_> = (diagnose_modules(gate)?.iter())
        .map(|diagnostic| format!("{} [{}]", diagnostic.message, diagnostic.code))
        .collect();
    if lines.is_empty() { Ok(()) } else { Err(Error::invalid(lines.join("\n"))) }
}
