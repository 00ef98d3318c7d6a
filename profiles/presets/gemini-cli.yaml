# Gemini CLI, with its API and sign-in hosts.
# Set `home` and sign in once inside.
# Or give it an API key that it cannot read, under `secrets`, as in docs/recipes.md.
extends: [git]
filesystem:
  toolchains: true
  read:
    - {path: /etc/gemini-cli, optional: true} # company policy
network:
  allow: ["generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"]
env:
  pass: [NODE_EXTRA_CA_CERTS, GOOGLE_CLOUD_PROJECT]
  set:
    # No browser opens from inside, so the sign-in prints a link and asks for a code.
    NO_BROWSER: "true"
