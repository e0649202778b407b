# The reference tools for the differential tests, and the toolchain of the C example.
apt_install jq ripgrep clang lld wasi-libc libclang-rt-dev-wasm32

# The Go example. Debian's Go predates the wasip1 target.
if [ ! -d "$DONEGATE_TOOLS/go" ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --no-deps --prefix "$DONEGATE_TOOLS/go" --channel conda-forge go=1.26.3
fi
