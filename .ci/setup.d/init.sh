# Third-party packages for the projects that `donegate init` is tested on.
if [ ! -e "$DONEGATE_TOOLS/init/installed" ]; then
  python3 -m pip download --quiet --dest "$DONEGATE_TOOLS/init/wheels" pytest==9.2.0 six
  npm install --silent --prefix "$DONEGATE_TOOLS/init/node" is-number@7
  touch "$DONEGATE_TOOLS/init/installed"
fi
