# The C compiler of the JavaScript guest, the builder of the Python runtime, and a pure-Python dependency.
apt_install clang-14 llvm-14 wasi-libc python3-venv
if [ ! -x "$DONEGATE_TOOLS/bin/componentize-py" ]; then
  /usr/bin/python3 -m venv "$DONEGATE_TOOLS/scripts"
  "$DONEGATE_TOOLS/scripts/bin/pip" install --quiet --no-compile componentize-py==0.26.0 tomlkit==0.15.3
  ln -sf "$DONEGATE_TOOLS/scripts/bin/componentize-py" "$DONEGATE_TOOLS/bin/"
fi
