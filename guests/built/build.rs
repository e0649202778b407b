//! Declares a constant for each file in `wasm/`, with its digest, so that no run has to hash it.

use sha2::{Digest, Sha256};
use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=wasm");
    let mut source = String::new();
    for entry in fs::read_dir("wasm")? {
        let path = entry?.path();
        let name = path.file_stem().ok_or("unnamed guest")?.to_string_lossy();
        let constant = name.to_uppercase().replace('-', "_");
        let digest = data_encoding::HEXLOWER.encode(&Sha256::digest(fs::read(&path)?));
        writeln!(
            source,
            r#"pub static {constant}: Guest = Guest {{
                name: "{name}",
                sha256: "{digest}",
                wasm: include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/wasm/{name}.wasm")),
            }};"#
        )?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("guests.rs"), source)?)
}
