# The real project whose suite the benchmark times, and the JDK that a sandbox test runs.
suites="$DONEGATE_TOOLS/suites"
mkdir -p "$suites"

if [ ! -d "$suites/tempfile" ]; then
    cargo info --quiet --registry crates-io tempfile@3.27.0 >/dev/null
    rm -rf "$suites/new"
    cp -rT "$(ls -d "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/tempfile-3.27.0 | head -1)" "$suites/new"
    mv "$suites/new" "$suites/tempfile"
fi
cargo fetch --quiet --manifest-path "$suites/tempfile/Cargo.toml"

command -v javac >/dev/null || apt_install default-jdk-headless
