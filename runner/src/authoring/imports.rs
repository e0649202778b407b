//! Lists a WebAssembly module's imports without compiling it.

use wasmparser::{Parser, Payload};

/// The imports of a core module as `MODULE.NAME`, or of a component by their own names.
pub fn list_imports(wasm: &[u8]) -> wasmparser::Result<Vec<String>> {
    let mut names = Vec::new();
    // What is nested in a component can import only from that component.
    let mut depth = 0_usize;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ImportSection(section) if depth == 1 => {
                for import in section.into_imports() {
                    let import = import?;
                    names.push(format!("{}.{}", import.module, import.name));
                }
            }
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    names.push(import?.name.name.to_owned());
                }
            }
            _ => {}
        }
    }
    Ok(names)
}

/// Whether an import lets a module start native programs.
pub fn starts_programs(import: &str) -> bool {
    import.starts_with(donegate_abi::MODULE) && import.contains("exec")
}
