# The cross compiler of the macOS type check, the real pre-commit, and the workflow linter.
packages="$DONEGATE_TOOLS/packages"
rustup target add aarch64-apple-darwin
apt_install curl jq perl python3-venv

if [ ! -x "$DONEGATE_TOOLS/bin/cargo-zigbuild" ]; then
  python3 -m venv "$packages/python"
  "$packages/python/bin/pip" install --quiet --no-compile --requirement packaging/requirements.txt pre-commit==4.7.0
  ln -sf "$packages"/python/{lib/python3*/site-packages/ziglang/zig,bin/cargo-zigbuild} "$DONEGATE_TOOLS/bin/"
fi

if [ ! -x "$DONEGATE_TOOLS/bin/actionlint" ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --no-deps --prefix "$packages/actionlint" --channel conda-forge actionlint=1.7.12
  ln -sf "$packages/actionlint/bin/actionlint" "$DONEGATE_TOOLS/bin/"
fi
