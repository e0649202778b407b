//! Small modules, as WebAssembly text.

/// Prints `started`, and then runs `body`. `text` is at address 100.
pub fn build_module(text: &str, body: &str) -> String {
    format!(
        r#"(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $environ (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "donegate" "exec" (func $exec (param i32 i32 i32) (result i32)))
  (memory (export "memory") 2)
  (table 1 funcref)
  (data (i32.const 80) "started\n")
  (data (i32.const 100) "{text}")
  (func $print (param $fd i32) (param $at i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $at))
    (i32.store (i32.const 4) (local.get $length))
    (drop (call $write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $start (export "_start") (local $fd i32)
    (call $print (i32.const 1) (i32.const 80) (i32.const 8))
    {body}))"#
    )
}

pub fn build_busy_loop_module() -> String {
    build_module("", "(loop $again (br $again))")
}

/// Waits 100 seconds on the monotonic clock.
pub fn build_sleep_module() -> String {
    let subscription = "(i32.store (i32.const 216) (i32.const 1)) (i64.store (i32.const 224) (i64.const 100000000000))";
    build_module(
        "",
        &format!(
            "{subscription} (drop (call $poll (i32.const 200) (i32.const 300) (i32.const 1) (i32.const 8)))"
        ),
    )
}

pub fn build_exit_module(code: i32) -> String {
    build_module("", &format!("(call $exit (i32.const {code}))"))
}

pub fn build_print_environment_module() -> String {
    build_module(
        "",
        "(drop (call $environ (i32.const 200) (i32.const 2000))) (call $print (i32.const 1) (i32.const 2000) (i32.const 4000))",
    )
}

/// Exits with the status of the command.
pub fn build_exec_module(command: &str) -> String {
    build_module(
        command,
        &format!(
            "(call $exit (call $exec (i32.const 100) (i32.const {}) (i32.const 0)))",
            command.len()
        ),
    )
}

/// Exits 0 if `path` opens for reading under any preopen.
pub fn build_read_module(path: &str) -> String {
    build_open_module(path, "(i32.const 0) (i64.const 2)", "")
}

/// Exits 0 if it can write `started` to `path` under the working directory.
pub fn build_write_module(path: &str) -> String {
    let write = "(call $print (i32.load (i32.const 16)) (i32.const 80) (i32.const 8))";
    build_open_module(path, "(i32.const 9) (i64.const 64)", write)
        .replace("(i32.const 60)", "(i32.const 4)")
}

fn build_open_module(path: &str, flags_and_rights: &str, then: &str) -> String {
    let length = path.len();
    let body = format!(
        "(local.set $fd (i32.const 3))
        (loop $next
          (if (i32.eqz (call $open (local.get $fd) (i32.const 1) (i32.const 100) (i32.const {length}) {flags_and_rights} (i64.const 0) (i32.const 0) (i32.const 16)))
            (then {then} (return)))
          (local.set $fd (i32.add (local.get $fd) (i32.const 1)))
          (br_if $next (i32.lt_u (local.get $fd) (i32.const 60))))
        (call $exit (i32.const 1))"
    );
    build_module(path, &body)
}

/// A preview 2 command whose `run` has this body, which leaves 0 for success.
pub fn build_component(body: &str) -> String {
    format!(
        r#"(component
  (core module $main (func (export "run") (result i32) {body}))
  (core instance $main (instantiate $main))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $command)))"#
    )
}
