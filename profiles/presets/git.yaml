# git, with your name and the settings that change what it records: ignores, line endings, LFS and signing.
# It brings no credential. Allow your git host yourself, or use the preset github.
git:
  identity: true
  settings: true
