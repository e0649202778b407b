# The comparison tools that only the benchmarks use.
[ -z "${CI:-}" ] || return 0
apt_install bats
if [ ! -x "$DONEGATE_TOOLS/bin/srt" ]; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$DONEGATE_TOOLS/peers" @anthropic-ai/sandbox-runtime@0.0.84
  ln -sf "$DONEGATE_TOOLS/peers/node_modules/.bin/srt" "$DONEGATE_TOOLS/bin/"
fi
if [ ! -e "$DONEGATE_TOOLS/peers/python/installed" ]; then
  python3 -m venv "$DONEGATE_TOOLS/peers/python"
  "$DONEGATE_TOOLS/peers/python/bin/pip" install --quiet bashkit==0.26.0 sandlock==0.9.0
  touch "$DONEGATE_TOOLS/peers/python/installed"
fi
