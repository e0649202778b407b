# The real test runners that the tampering tests and the test-summary tests run.
runners="$DONEGATE_TOOLS/test-runners"
mkdir -p "$DONEGATE_TOOLS/bin" "$runners"

if [ ! -x "$DONEGATE_TOOLS/bin/pytest" ]; then
    python3 -m venv "$runners/python"
    "$runners/python/bin/pip" install --quiet \
      pytest==9.2.0 pytest-rerunfailures==16.7 junitparser==5.0.3 markdown-it-py==4.4.0 jsonschema==4.26.0
    ln -sf "$runners/python/bin/pytest" "$DONEGATE_TOOLS/bin/pytest"
fi

if [ ! -x "$DONEGATE_TOOLS/bin/vitest" ]; then
    npm install --silent --no-audit --no-fund --prefix "$runners/node" jest@30.5.2 jest-junit@17.0.0 vitest@5.1.2 ctrf@0.7.0
    ln -sf "$runners/node/node_modules/.bin/jest" "$runners/node/node_modules/.bin/vitest" "$DONEGATE_TOOLS/bin/"
fi

if [ ! -x "$runners/plugins/bin/pytest" ]; then
    python3 -m venv "$runners/plugins"
    "$runners/plugins/bin/pip" install --quiet pytest==9.2.0 pytest-pretty==1.3.0 pytest-sugar==1.1.1 pytest-xdist==3.9.0
fi

if [ ! -x "$runners/monorepo/node_modules/.bin/mocha" ]; then
    npm install --silent --no-audit --no-fund --prefix "$runners/monorepo" mocha@12.0.3 pnpm@12.32.0 turbo@2.11.20
fi

command -v go >/dev/null || apt_install golang-go
