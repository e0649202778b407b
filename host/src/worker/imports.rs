//! What a guest can import in addition to WASI: `donegate_abi`, or `guests/sdk/wit/check.wit`.

use donegate_abi::{ExecStatus, MODULE, buffer, note};
use wasmtime::{Caller, Engine, Linker, Result, bail, component, format_err};
use wasmtime_wasi::I32Exit;

use super::protocol::{ExecResult, FromWorker};
use super::state::{State, borrow_guest_memory};
use super::stop::Stop;
use crate::job::{Note, Termination};

const MAX_NOTE_BYTES: usize = 16 << 10;

pub fn create_linker(engine: &Engine) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p1::add_to_linker_sync(&mut linker, |state: &mut State| &mut state.wasi)?;
    // wasmtime-wasi's `proc_exit` rejects exit codes of 126 and above.
    linker.allow_shadowing(true);
    linker.func_wrap("wasi_snapshot_preview1", "proc_exit", |code: i32| -> Result<()> {
        Err(I32Exit(code).into())
    })?;
    linker.func_wrap(MODULE, "buffer", copy_buffer)?;
    linker.func_wrap(MODULE, "note", send_note)?;
    linker.func_wrap(MODULE, "exec", execute_command)?;
    super::files::add_to_linker(&mut linker)?;
    Ok(linker)
}

pub fn add_to_component_linker(linker: &mut component::Linker<State>) -> Result<()> {
    linker.instance("donegate:check/findings@0.1.0")?.func_wrap(
        "report",
        |store, (path, line, message): (Option<String>, Option<u64>, String)| {
            let truncate =
                |text: String| text[..text.floor_char_boundary(MAX_NOTE_BYTES)].to_owned();
            let path = path.filter(|path| !path.is_empty()).map(truncate);
            let finding = Note::Finding { path, line, message: truncate(message) };
            Ok(store.data().supervisor.send(&FromWorker::Note(finding))?)
        },
    )
}

fn copy_buffer(
    mut caller: Caller<'_, State>,
    index: u32,
    start: u32,
    capacity: u32,
) -> Result<u32> {
    let (target, state) = borrow_guest_memory(&mut caller, start, capacity)?;
    let source = state
        .buffers
        .get(index as usize)
        .ok_or_else(|| format_err!("there is no buffer {index}"))?;
    let length = source.len().min(target.len());
    target[..length].copy_from_slice(&source[..length]);
    Ok(source.len().try_into()?)
}

fn send_note(mut caller: Caller<'_, State>, kind: u32, start: u32, length: u32) -> Result<()> {
    let (text, state) = borrow_guest_memory(&mut caller, start, length)?;
    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_NOTE_BYTES)]).into_owned();
    let note = match (kind, &state.last_exec) {
        (note::UNSUPPORTED, _) => return Err(Stop(Termination::Unsupported(text)).into()),
        (note::END_AS_EXEC, Some(termination)) => return Err(Stop(termination.clone()).into()),
        (note::STATUS, _) => Note::Status(text),
        (note::FINDING, _) => {
            let mut fields = text.splitn(3, '\0');
            let mut next = || fields.next().filter(|field| !field.is_empty()).map(str::to_owned);
            Note::Finding {
                path: next(),
                line: next().and_then(|line| line.parse().ok()),
                message: next().unwrap_or_default(),
            }
        }
        _ => bail!("note kind {kind} is invalid in this state"),
    };
    Ok(state.supervisor.send(&FromWorker::Note(note))?)
}

fn execute_command(
    mut caller: Caller<'_, State>,
    start: u32,
    length: u32,
    capture: u32,
) -> Result<u32> {
    let (command, state) = borrow_guest_memory(&mut caller, start, length)?;
    if command.len() > crate::jail::MAX_COMMAND_BYTES {
        return Err(Stop(Termination::Limit(
            "the command is longer than the limit of 128 KiB; put it in a script".into(),
        ))
        .into());
    }
    state
        .supervisor
        .send(&FromWorker::Exec { command: command.to_vec().into(), capture: capture != 0 })?;
    let ExecResult { termination, stdout, stderr } = state.supervisor.receive()?;
    // The command may have renamed or removed a cached directory.
    state.directory_cache = Default::default();
    let status = match termination {
        Termination::Exited(code) => ExecStatus::Exited(code),
        Termination::Signaled(signal) => ExecStatus::Signaled(signal as u8),
        // The guest must not be able to turn a timeout, a limit or an internal error into a pass.
        _ => return Err(Stop(termination).into()),
    };
    state.buffers[buffer::STDOUT as usize] = stdout.into_vec();
    state.buffers[buffer::STDERR as usize] = stderr.into_vec();
    state.last_exec = Some(termination);
    Ok(status.encode())
}
