"""Set up a virtual environment in this folder, and run something in it.

python3 run.py test [PYTEST ARGUMENTS]   the tests; add -m slow for the long ones
python3 run.py lint                      Ruff, mypy and the import layers
python3 run.py docs                      build the manual into site/
python3 run.py demo                      or any other credibly command
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "test": [["pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    "docs": [["zensical", "build", "--strict", "--clean"]],
}


def install(extras):
    """Install the package, unless these requirements are there already."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode())
    stamp = HOME / f"installed-{wanted.hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {HOME}. This takes a minute or two, once.", file=sys.stderr)
    if not list(PROGRAMS.glob("pip*")):
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    pip = [PROGRAMS / "python", "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--editable", "." + extras], cwd=ROOT, check=True)
    stamp.touch()


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036  (this script is how an older Python finds out)
        return "Credibly needs Python 3.11 or later."
    if not arguments:
        return __doc__
    if arguments[0] not in TASKS:
        install("")
        return subprocess.call([PROGRAMS / "credibly", *arguments])
    install("[dev]")
    for program, *options in TASKS[arguments[0]]:
        if status := subprocess.call([PROGRAMS / program, *options, *arguments[1:]], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the messages above say why.")
    except KeyboardInterrupt:
        sys.exit(130)
