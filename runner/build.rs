//! Links the functions that short runs execute contiguously. Spread over the whole executable, they
//! cost more page faults, which are a tenth of a compiled check's time.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

/// How the mangled names start. `packaging/release.py` renews it; a stale line only costs time.
const HOT_CODE: &str = include_str!("hot-code.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    if get_variable("PROFILE") != "release" {
        return Ok(());
    }
    let directory = PathBuf::from(get_variable("OUT_DIR"));
    let script = directory.join("hot-code.ld");
    let sections: String =
        HOT_CODE.lines().map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")).collect();
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;"),
    )?;
    let argument = format!("-T{}", script.display());
    if can_link_with(&argument, &directory)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Not every linker reads such a script.
fn can_link_with(argument: &str, directory: &Path) -> io::Result<bool> {
    let source = directory.join("probe.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(get_variable("RUSTC"));
    rustc.arg(source).arg("--out-dir").arg(directory).args(["--target", &get_variable("TARGET")]);
    rustc.args(get_variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).stderr(Stdio::null()).status()?.success())
}

fn get_variable(name: &str) -> String {
    env::var(name).expect("Cargo sets it")
}
