#!/usr/bin/env bash
# Runs another system's Python on a copy of this checkout, on x86-64 Linux. See docs/platforms.md.
#
#   tools/emulate.sh windows|arm DIRECTORY [Python's arguments]
#
# DIRECTORY caches that Python and its packages. By default, it runs tests/test_platforms.py.
set -euo pipefail
system=${1:?Argument 1 must be windows or arm.}
work_directory=$(realpath -m "${2:?Argument 2 must be a work directory.}")
shift 2
[ $# -gt 0 ] || set -- -m pytest tests/test_platforms.py
root=$(realpath "$(dirname "$0")/..")
prefix=$work_directory/python copy=$work_directory/checkout
version=$(<"$root/.python-version")

require_programs() {
    for program in "$@"; do
        command -v "$program" >/dev/null || { echo "$program is not installed." >&2 && exit 1; }
    done
}

# conda's name for the platform, then further packages
install_python() {
    [ -d "$prefix" ] || micromamba create -q -y -p "$prefix" -c conda-forge --override-channels \
        --platform "$1" "python=$version" "${@:2}"
}

# uv's name for the platform, and the site-packages directory
install_packages() {
    uv pip install -q --python-platform "$1" --python-version "$version" --target "$2" \
        -r "$root/pyproject.toml" --extra test pip
}

set_up_windows() {
    require_programs wine
    install_python win-64
    install_packages x86_64-pc-windows-msvc "$prefix/Lib/site-packages"
    export WINEPREFIX=$work_directory/wine WINEDEBUG=-all WINEPATH="Z:$prefix;Z:$prefix/Library/bin"
    export WINEDLLOVERRIDES='ucrtbase=n,b;winedbg.exe=;mscoree=;mshtml=;winemenubuilder.exe='
    python=(wine "$prefix/python.exe")
}

set_up_arm() {
    require_programs qemu-aarch64-static
    install_python linux-aarch64 sysroot_linux-aarch64
    install_packages aarch64-manylinux_2_28 "$prefix/lib/python$version/site-packages"
    # This wrapper becomes sys.executable, so that subprocesses are emulated too.
    python=("$prefix/bin/emulated")
    cat >"${python[0]}" <<END
#!/bin/sh
exec qemu-aarch64-static -cpu max,pauth=off -L '$prefix/aarch64-conda-linux-gnu/sysroot' \\
    -0 "\$0" '$prefix/bin/python$version' "\$@"
END
    chmod +x "${python[0]}"
}

# Mimics Git for Windows, which checks out the symbolic link fastlex/kernels as a text file.
copy_checkout() {
    rm -rf "$copy" && mkdir "$copy"
    git -C "$root" ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --null --ignore-failed-read -T - -c | tar -C "$copy" -x
    rm "$copy/fastlex/kernels" && printf ../kernels >"$copy/fastlex/kernels"
}

require_programs git micromamba uv
"set_up_$system"
copy_checkout
cd "$copy"
unset PYTHONPATH
export FASTLEX_CACHE=$work_directory/cache FASTLEX_EMULATED=$system
if ! cmp -s pyproject.toml "$work_directory/installed.toml"; then
    "${python[@]}" -m pip install -qq --no-index --no-deps --no-build-isolation -e .
    cp pyproject.toml "$work_directory/installed.toml"
fi
exec "${python[@]}" "$@"
