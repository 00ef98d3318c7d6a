# Each conversation works in a /tmp of its own, which ends with it, and has no network.
workdir: /tmp
filesystem:
  toolchains: true
