"""Builds the Python SDK's wheel for one system, for scripts/release.

    python3 scripts/wheel.py VERSION OS/ARCH FOLDER_WITH_THE_BINARY OUTPUT_FOLDER

A wheel is a zip file with three lists in it, so this needs no build backend, and gives the same bytes anywhere.
"""

import base64
import hashlib
import os
import re
import stat
import sys
import time
import zipfile
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "sdk" / "python"

# The Linux binaries are static, so any C library will do. Go needs macOS 12.
PLATFORMS = {
    "linux/amd64": ["manylinux2014_x86_64", "musllinux_1_1_x86_64"],
    "linux/arm64": ["manylinux2014_aarch64", "musllinux_1_1_aarch64"],
    "darwin/amd64": ["macosx_12_0_x86_64"],
    "darwin/arm64": ["macosx_12_0_arm64"],
}


def python_version(version: str) -> str:
    """Spells Go's version as Python does: 1.2.3-rc.1 is 1.2.3rc1, and any other suffix makes a development release."""
    release = re.split("[-+]", version)[0]
    suffix = version.removeprefix(release)
    if tagged := re.fullmatch(r"-(a|b|rc)(?:lpha|eta)?\.?(\d+)", suffix):
        return release + tagged[1] + tagged[2]
    return release + (".dev0+" + ".".join(re.findall(r"[a-z0-9]+", suffix.lower())) if suffix else "")


def setting(key: str) -> str:
    """Returns a string of pyproject.toml, for which Python 3.10 has no parser."""
    return str(re.findall(f'(?m)^{key} = "(.*)"$', (SOURCE / "pyproject.toml").read_text())[0])


def contents(version: str, platforms: list[str], built: Path) -> dict[str, bytes]:
    sources = [*sorted(SOURCE.glob("carrel/*.py")), SOURCE / "carrel/py.typed"]
    files = {f"carrel/{path.name}": path.read_bytes() for path in sources}
    files["carrel/bin/carrel"] = (built / "carrel").read_bytes()

    info = f"carrel-{version}.dist-info"
    for name in ["LICENSE", "NOTICES"]:
        files[f"{info}/{name}"] = (built / name).read_bytes()
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\ncarrel = carrel.__main__:main\n"
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: carrel\nVersion: {version}\nSummary: {setting('description')}\n"
        f"License: Apache-2.0\nRequires-Python: {setting('requires-python')}\n"
        "Description-Content-Type: text/markdown\n\n"
    ).encode() + (SOURCE / "README.md").read_bytes()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: carrel\nRoot-Is-Purelib: false\n{tags}".encode()

    record = ""
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    return files


def main(go_version: str, target: str, built: str, output: str) -> None:
    version = python_version(go_version)
    platforms = PLATFORMS[target]
    date = time.gmtime(int(os.environ["SOURCE_DATE_EPOCH"]))[:6]
    with zipfile.ZipFile(f"{output}/carrel-{version}-py3-none-{'.'.join(platforms)}.whl", "w") as wheel:
        for name, data in contents(version, platforms, Path(built)).items():
            entry = zipfile.ZipInfo(name, date)
            entry.external_attr = (stat.S_IFREG | (0o755 if name == "carrel/bin/carrel" else 0o644)) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*sys.argv[1:])
