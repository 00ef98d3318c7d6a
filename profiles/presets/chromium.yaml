# The system's Chromium, and the one that Playwright has downloaded, without your browsing data.
# Its own sandbox cannot start in this one: pass it --no-sandbox, as Playwright does, or set `nested`.
filesystem:
  toolchains: true
  read:
    - {path: /etc/chromium.d, optional: true} # Debian's launcher stops without it
    - {path: /etc/chromium/master_preferences, optional: true}
    # Company policy, without the enrollment token beside it.
    - {path: "/etc/chromium/policies/{managed,recommended}", optional: true}
    # Not the whole folder, where Playwright's MCP server keeps its cookies.
    - {path: "~/.cache/ms-playwright/{chromium,chromium_headless_shell,ffmpeg}-[0-9]*", optional: true}
