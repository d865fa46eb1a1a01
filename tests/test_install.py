"""Checkouts with and without symbolic links install, and the packages are complete."""

import ast
import os
import re
import runpy
import shutil
import site
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import SHORT_RUN_FLAGS

ROOT = Path(__file__).parents[1]
SOURCES = {path.relative_to(ROOT / "fastlex") for path in ROOT.glob("fastlex/**/*.py")}
SOURCES |= {path.relative_to(ROOT) for path in ROOT.glob("kernels/**/*.py")}


def copy_checkout(as_on_windows):
    """On Windows, the symbolic link is a text file and lines end in CRLF."""
    for name in ("fastlex", "kernels"):
        ignored = shutil.ignore_patterns("__pycache__", "kernels")
        shutil.copytree(ROOT / name, Path("source", name), ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    if as_on_windows:
        for path in Path("source").rglob("*.*"):
            path.write_text(path.read_text("utf-8"), "utf-8", newline="\r\n")
        Path("source/fastlex/kernels").write_text("../kernels")
    else:
        Path("source/fastlex/kernels").symlink_to("../kernels")


def build_and_unpack_wheel(*build_arguments):
    subprocess.run([sys.executable, *build_arguments], cwd="source", check=True)
    with zipfile.ZipFile(next(Path("source/dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")


def assert_sweep_runs(directory, kernels_directory):
    """Run a sweep from `directory`. -S hides the fastlex installed in the test environment."""
    check = f"import site; site.addsitedir({directory!r})"
    check += "; import fastlex.kernels.structures.layout as k"
    check += "; import fastlex.cli as c; print(k.__file__); c.main()"
    sweep = f"sweep lexicon-1998 {SHORT_RUN_FLAGS} --seeds 2 -o {directory}.h5".split()
    path = os.pathsep.join([str(Path(directory).resolve()), *site.getsitepackages()])
    process = subprocess.run(
        [sys.executable, "-S", "-c", check, *sweep],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert "Computed 2 runs" in process.stdout, process.stderr
    assert Path(process.stdout.splitlines()[0]).parents[1].samefile(kernels_directory)


@pytest.mark.parametrize("as_on_windows", [True] if os.name == "nt" else [False, True])
def test_a_sweep_runs_from_a_wheel(as_on_windows):
    copy_checkout(as_on_windows)
    build_and_unpack_wheel("-m", "build", "--no-isolation")
    assert {path.relative_to("site/fastlex") for path in Path("site").rglob("*.py")} == SOURCES
    assert_sweep_runs("site", "site/fastlex/kernels")


def test_a_checkout_without_links_works_in_place_and_as_an_editable_install():
    copy_checkout(as_on_windows=True)
    assert_sweep_runs("source", "source/kernels")
    build_and_unpack_wheel(
        "-c", "from setuptools.build_meta import build_editable; build_editable('dist')"
    )
    assert_sweep_runs("site", "source/kernels")


def test_the_sdist_has_every_file_that_the_tests_read():
    copy_checkout(as_on_windows=True)
    directories = [".ci", "docs", "examples", "results", "tests", "tools"]
    for name in directories:
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("MANIFEST.in", ".python-version", "CITATION.cff", "CONTRIBUTING.md"):
        shutil.copy(ROOT / name, "source")
    files = (path for path in Path("source").rglob("*") if path.is_file())
    expected = {path.relative_to("source").as_posix() for path in files} - {"fastlex/kernels"}
    command = [sys.executable, "-m", "build", "--no-isolation", "--sdist"]
    subprocess.run(command, cwd="source", check=True)
    with tarfile.open(next(Path("source/dist").glob("*.tar.gz"))) as sdist:
        assert expected <= {name.partition("/")[2] for name in sdist.getnames()}


def test_the_dependencies_are_what_the_code_imports():
    imported = set()
    for path in [*ROOT.glob("fastlex/**/*.py"), *ROOT.glob("kernels/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    imported -= {*sys.stdlib_module_names, "fastlex"}
    imported -= {"bokeh", "cuda", "dask", "distributed", "panel", "tornado"}  # installed by extras
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    assert {{"PIL": "pillow"}.get(name, name) for name in imported} == declared


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()


def run_installer(version):
    shutil.copytree(ROOT / "tools", "tools")
    Path(".python-version").write_text(f"{version}\n")
    return subprocess.run([sys.executable, "tools/install.py"], capture_output=True, text=True)


@pytest.fixture
def installer(monkeypatch):
    """The installer on a machine without the required Python. Commands are recorded, not run."""
    shutil.copytree(ROOT / "tools", "tools")
    Path(".python-version").write_text("3.99\n")
    state = SimpleNamespace(commands=[], uv_exit_code=0)

    def run_command(command, check=False, **_):
        state.commands.append(" ".join(command))
        exit_code = int("-c" in command and not Path(command[0]).is_relative_to(Path.cwd()))
        if command[1:4] == ["-m", "uv", "venv"] and not (exit_code := state.uv_exit_code):
            Path(command[-1]).mkdir()
        if check and exit_code:
            raise subprocess.CalledProcessError(exit_code, command)
        return subprocess.CompletedProcess(command, exit_code)

    monkeypatch.setattr(subprocess, "run", run_command)
    monkeypatch.setattr(shutil, "which", str)
    state.install = runpy.run_path("tools/install.py")["install_package"]
    return state


def test_the_installer_gets_a_missing_python_with_uv(installer):
    installer.install(["test"])
    expected = r"pip install --quiet uv\n.* -m uv venv .*--python 3\.99 .*\.venv\n(?s:.*)\.\[test\]"
    assert re.search(expected, "\n".join(installer.commands))


def test_the_installer_names_the_python_that_it_cannot_get(installer):
    installer.uv_exit_code = 2
    with pytest.raises(SystemExit, match=r"needs Python 3\.99.*with uv failed"):
        installer.install([])


def test_installer_does_not_modify_a_broken_environment():
    Path(".venv").mkdir()
    process = run_installer(sysconfig.get_python_version())
    assert (process.returncode, list(Path(".venv").iterdir())) == (1, [])
    assert "Delete that directory" in process.stderr
