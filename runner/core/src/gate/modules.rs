//! Validates users' modules by compiling them, which also fills the code cache.

use std::collections::HashMap;
use std::path::Path;

use donegate_host::Host;

use super::frozen::Gate;
use crate::criteria::Diagnostic;
use crate::support::error::{Context, Result};
use crate::support::text::format_one_line;

impl Gate {
    /// A diagnostic for each check whose `module` does not compile and link as a WASI command.
    /// Calls `on_compile` with the name of each module that is not in the code cache.
    #[doc(hidden)]
    pub fn diagnose_modules(
        &self,
        state_directory: &Path,
        on_compile: &mut dyn FnMut(&str),
    ) -> Result<Vec<Diagnostic>> {
        let host = Host::new(state_directory);
        let mut errors = HashMap::new();
        let mut diagnostics = Vec::new();
        for (index, check) in self.criteria().checks.iter().enumerate() {
            let (Some(name), Some(program)) = (&check.module, &self.prepared()[index].program)
            else {
                continue;
            };
            if !errors.contains_key(name) {
                let error = host.find_program_error(program, &mut || on_compile(name));
                errors.insert(name, error.or_fault(format_args!("cannot compile `{name}`"))?);
            }
            diagnostics.extend(errors[name].iter().map(|error| Diagnostic {
                pointer: format!("/check/{index}/module"),
                code: "bad_module",
                message: format!("check {}: `{name}` {}", check.id, format_one_line(error, 500)),
            }));
        }
        Ok(diagnostics)
    }
}
