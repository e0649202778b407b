//! Runs its input as a bash command, and ends as the command did.

use donegate_abi::{guest, note};

fn main() {
    guest::exec(&guest::input(), false);
    guest::note(note::END_AS_EXEC, "");
}
