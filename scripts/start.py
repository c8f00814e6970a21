"""Set up a checkout, then open the viewer or run the tests. It needs only Python 3.11 or later.

python scripts/start.py [SLIDE ...]     the viewer; any arguments go to napari-panda
python scripts/start.py test [...]      the tests; any further arguments go to pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
QT_PACKAGES = """
    fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-0 libxcb-cursor0
    libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xfixes0
    libxcb-xinerama0 libxkbcommon-x11-0
"""


def install_python_packages() -> None:
    """Again only when pyproject.toml has changed, or the checkout has moved."""
    stamp = ENVIRONMENT / "installed-from"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "--editable", ".[pyqt5,test]"], cwd=ROOT, check=True)
    stamp.write_text(wanted)


def install_system_packages(packages: list[str]) -> None:
    """On Debian and Ubuntu. Other desktops have Qt's libraries already."""
    if not shutil.which("apt-get"):
        return
    listing = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\\n"]
    lines = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.splitlines()
    installed = {line.split()[1].removesuffix("t64") for line in lines if line.startswith("installed ")}
    if missing := [name for name in packages if name not in installed]:
        print(f"Installing system packages for Qt: {' '.join(missing)}", flush=True)
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--yes", "--no-install-recommends", *missing], check=True)


def main(arguments: list[str]) -> int:
    testing = arguments[:1] == ["test"]
    if testing or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        install_system_packages(QT_PACKAGES.split() + ["xauth", "xvfb"] * testing)
    install_python_packages()
    if testing:
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON.with_name("napari-panda"), *arguments])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-panda needs Python 3.11 or later.")
    try:
        sys.exit(main(sys.argv[1:]))
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"Setting up failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
