# The test runners of other ecosystems: bun, Deno, Playwright, Maven, Gradle, CTest, RSpec and PHPUnit.
toolchains="$DONEGATE_TOOLS/toolchains"

if [ ! -x "$DONEGATE_TOOLS/bin/playwright" ]; then
  npm install --silent --no-audit --no-fund --prefix "$toolchains/node" bun@1.5.0 deno@2.9.11 @playwright/test@1.66.1
  ln -sf "$toolchains"/node/node_modules/.bin/{bun,deno,playwright} "$DONEGATE_TOOLS/bin/"
fi

# Debian's plug-ins and JUnit let Maven and Gradle run offline.
apt_install cmake ruby-rspec php-cli phpunit maven junit4 \
  libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java

# Debian's Gradle is version 4.
if [ ! -x "$DONEGATE_TOOLS/bin/gradle" ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --no-deps --prefix "$toolchains/gradle" --channel conda-forge gradle=9.3.1
  ln -sf "$toolchains/gradle/bin/gradle" "$DONEGATE_TOOLS/bin/"
fi
