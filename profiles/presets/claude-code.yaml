# Claude Code, with its API and sign-in hosts.
# Set `home` and sign in once inside. A copy of your own login would invalidate it.
# Or give it an API key that it cannot read, under `secrets`, as in docs/guides/agent.md.
extends: [git]
filesystem:
  toolchains: true
  read:
    - {path: /etc/claude-code, optional: true} # company policy
network:
  allow: ["api.anthropic.com:443", "claude.ai:443", "platform.claude.com:443"]
env:
  pass: [NODE_EXTRA_CA_CERTS]
  set:
    # Updates and telemetry would only be refused.
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
