rustup target add wasm32-wasip1
rustup component add clippy rustfmt
apt_install bubblewrap chromium make python3 time

# Building cargo-deny takes minutes, so a prebuilt binary is preferred.
if ! command -v cargo-deny >/dev/null; then
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$DONEGATE_TOOLS/deny" --channel conda-forge cargo-deny=0.19
  else
    cargo install --locked --root "$DONEGATE_TOOLS/deny" cargo-deny
  fi
  ln -sf "$DONEGATE_TOOLS/deny/bin/cargo-deny" "$DONEGATE_TOOLS/bin/"
fi
