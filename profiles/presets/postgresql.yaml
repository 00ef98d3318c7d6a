# A PostgreSQL server of the command's own, with its socket in the usual folder.
# Your own server stays out of reach.
filesystem:
  toolchains: true
  private: [/var/run/postgresql]
