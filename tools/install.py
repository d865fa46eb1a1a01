"""Installs this checkout into .venv, also on a Python that is externally managed or has no pip.

The arguments are extras of pyproject.toml, as in `python3 tools/install.py test`.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()  # the latest that h5py is built for
VENV = ROOT / ".venv"


def try_command(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def run_command(*command: object, directory: Path = ROOT) -> None:
    subprocess.run(list(map(str, command)), cwd=directory, check=True)


def has_required_version(program: object, *options: str) -> bool:
    check = f"import sys; sys.exit(not sys.version.startswith('{VERSION}.'))"
    return bool(shutil.which(str(program))) and try_command(program, *options, "-c", check)


def get_interpreter(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def create_environment() -> None:
    for python in ([sys.executable], [f"python{VERSION}"], ["py", f"-{VERSION}"]):
        if has_required_version(*python):
            run_command(*python, "-m", "venv", "--without-pip", VENV)
            return
    create_environment_with_uv()


def create_environment_with_uv() -> None:
    """uv downloads Python into the user's data directory. uv itself is installed temporarily."""
    print(f"fastlex needs Python {VERSION}, which was not found. Getting it with uv.", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        python = get_interpreter(Path(directory))
        try:
            run_command(sys.executable, "-m", "venv", "--without-pip", directory)
            install_pip(python)
            run_command(python, "-m", "pip", "install", "--quiet", "uv")
            run_command(python, "-m", "uv", "venv", "--no-project", "--python", VERSION, VENV)
        except subprocess.CalledProcessError:
            sys.exit(
                f"fastlex needs Python {VERSION}, and this is {sys.version.split()[0]}. Getting it "
                f"with uv failed, as shown above. Install Python {VERSION}, and try again."
            )


def install_pip(python: Path) -> None:
    """Debian and Ubuntu package ensurepip and pip separately. Downloading pip needs no root."""
    if try_command(python, "-m", "ensurepip", "--default-pip"):
        return
    if try_command(sys.executable, "-m", "pip", "--python", python, "install", "pip"):
        return
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        try:
            run_command("apt-get", "-qq", "download", "python3-pip-whl", directory=directory)
            run_command("dpkg-deb", "--extract", next(directory.glob("*.deb")), directory)
        except (OSError, subprocess.CalledProcessError):
            sys.exit("This Python has no pip. Install your system's package python3-venv.")
        wheel = next(directory.rglob("pip-*.whl"))
        run_command(python, wheel / "pip", "install", "--quiet", wheel)


def install_package(extras: list[str]) -> None:
    print(f"Installing fastlex into {VENV}", flush=True)
    if not VENV.exists():
        create_environment()
    python = get_interpreter(VENV)
    if not has_required_version(python):
        sys.exit(f"{VENV} has no working Python {VERSION}. Delete that directory, and try again.")
    if not try_command(python, "-m", "pip", "--version"):
        install_pip(python)
    requirement = f".[{','.join(extras)}]" if extras else "."
    run_command(
        python, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", requirement
    )
    # pip would use one core, and compile the libraries' tests too. Failures only slow an import.
    # Most modules of the development tools are never imported, so those compile on demand.
    if not {"test", "lint", "docs"}.intersection(extras):
        excluded = r"site-packages.*\Wtests\W"
        try_command(python, "-m", "compileall", "-qq", "-j0", "-x", excluded, VENV)


if __name__ == "__main__":
    try:
        install_package(sys.argv[1:])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Installing failed: {error}")
