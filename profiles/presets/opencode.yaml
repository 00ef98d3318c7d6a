# opencode, with the host of its list of models.
# It works with many providers, so allow yours, and give its key under `secrets`, as in docs/recipes.md.
extends: [git]
filesystem:
  toolchains: true
  read:
    - {path: /etc/opencode, optional: true} # company policy
network:
  allow: ["models.opencode.ai:443"]
env:
  pass: [NODE_EXTRA_CA_CERTS]
  set:
    # Downloads of itself and of language servers would only be refused.
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
