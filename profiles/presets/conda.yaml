# Packages from conda-forge without root, by the micromamba on your PATH.
# They go in ~/conda of the sandbox's home, which comes first on PATH, so set `home` to keep them.
# Allow the channel's host yourself, as in docs/recipes.md.
filesystem:
  toolchains: true
env:
  path: [~/conda/bin]
  set:
    MAMBA_ROOT_PREFIX: ~/conda
    CONDA_CHANNELS: conda-forge
