# `npm install -g`, into ~/npm-global of the sandbox's home, which comes first on PATH.
# Set `home` to keep what is installed. Your own global packages stay read-only.
extends: [node]
env:
  path: [~/npm-global/bin]
  set:
    npm_config_prefix: ~/npm-global
