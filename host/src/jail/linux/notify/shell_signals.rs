//! Makes `sh` restart the calls that SIGCHLD interrupts.
//!
//! A signal interrupts an intercepted call until the listener has received it, even a call that
//! cannot otherwise fail with `EINTR`. dash and BusyBox handle SIGCHLD without `SA_RESTART`, so
//! `test -f` would be false whenever a background job exits. They wait for jobs in `sigsuspend`,
//! which the flag does not affect. Other programs may depend on the flag's absence.

use std::io;

use super::Call;
use crate::sys::notify;

const SHELL_NAMES: [&str; 4] = ["ash", "busybox", "dash", "sh"];
/// The offset of `sa_flags` in the kernel's `struct sigaction`, after the handler.
const FLAGS_OFFSET: u64 = 8;

/// Adds `SA_RESTART` to the argument of `call`, an `rt_sigaction` for SIGCHLD, if a shell made it.
pub fn add_restart_flag(call: &Call) -> io::Result<()> {
    const RESTART: u64 = libc::SA_RESTART as u64;
    let address = call.arguments[1];
    let mut fields = [[0; 8]; 2];
    call.read_memory(address, fields.as_flattened_mut())?;
    let [handler, flags] = fields.map(u64::from_ne_bytes);
    if flags & RESTART != 0 || handler <= libc::SIG_IGN as u64 {
        return Ok(());
    }
    let program = std::fs::read_link(format!("/proc/{}/exe", call.thread_id))?;
    if SHELL_NAMES.iter().any(|name| program.ends_with(name)) && call.is_pending() {
        let bytes = (flags | RESTART).to_ne_bytes();
        notify::write_process_memory(call.thread_id, address + FLAGS_OFFSET, &bytes)?;
    }
    Ok(())
}
