# The real agent CLIs and the official MCP client, which the tests of hooks and MCP drive.
install_packages() {
    local prefix=$DONEGATE_TOOLS/$1
    shift
    if [ "$(cat "$prefix/installed" 2>/dev/null)" != "$*" ]; then
        npm install --prefix "$prefix" --no-audit --no-fund --ignore-scripts "$@"
        echo "$*" >"$prefix/installed"
    fi
}
install_packages agents @openai/codex@0.182.0 @google/gemini-cli@0.72.0 @github/copilot@1.0.102 @modelcontextprotocol/client@2.6.0
ln -sf "$DONEGATE_TOOLS"/agents/node_modules/.bin/{codex,gemini,copilot} "$DONEGATE_TOOLS/bin/"
# These run without their optional dependencies. The platform packages of Claude Code and OpenCode need no install script.
platform=linux-$(node -p process.arch)
install_packages agents-minimal --omit=optional "@anthropic-ai/claude-code-$platform@2.1.361" "opencode-$platform@1.19.6" \
    @moonshot-ai/kimi-code@2.12.0 @qwen-code/qwen-code@0.35.1
ln -sf "$DONEGATE_TOOLS"/agents-minimal/node_modules/{.bin/kimi,.bin/qwen,"@anthropic-ai/claude-code-$platform/claude","opencode-$platform/bin/opencode"} "$DONEGATE_TOOLS/bin/"
# The agents' sandboxes need bubblewrap. Copilot's also needs the network tools, and Claude's socat.
apt_install iproute2 bubblewrap slirp4netns iptables socat
