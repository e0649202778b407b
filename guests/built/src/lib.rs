//! donegate's guests, built by `guests/build` and committed, so that installing donegate needs
//! no WebAssembly target. `wasm/NAME.wasm` is the static `NAME`.

/// A WASI preview 1 command.
#[derive(Debug)]
pub struct Guest {
    pub name: &'static str,
    /// The digest of `wasm`, in hexadecimal.
    pub sha256: &'static str,
    pub wasm: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/guests.rs"));
