//! Runs compiled checks: one for donegate's host, or a whole gate on any WASI runtime.

#[cfg(not(feature = "standalone"))]
mod hosted;
#[cfg(feature = "standalone")]
mod standalone;

fn main() {
    let env: Vec<_> = std::env::vars().collect();
    #[cfg(not(feature = "standalone"))]
    let status = hosted::run(&env);
    #[cfg(feature = "standalone")]
    let status = standalone::run(&env);
    std::process::exit(status.into());
}
