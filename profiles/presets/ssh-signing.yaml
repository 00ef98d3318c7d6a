# git, signing with a key in the agent at $SSH_AUTH_SOCK. The key itself stays outside.
# The command can use every key of that agent, so start one that has only the signing key, as in docs/recipes.md.
extends: [git]
network:
  unix_sockets: ["${SSH_AUTH_SOCK}"]
env:
  pass: [SSH_AUTH_SOCK]
