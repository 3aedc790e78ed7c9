#!/bin/sh
# install.sh install|uninstall: the virtual environment that `checker install` runs from, and then that command.
# Run through make, from the top of the source tree.
set -eu

prefix=${PREFIX:-/usr/local}
home=$prefix/lib/checkerd

die() {
    echo "$*" >&2
    exit 1
}

# The system's Python comes first: one under a home folder may be closed to other users, or be removed.
choose_python() {
    if [ -n "${PYTHON:-}" ]; then set -- "$PYTHON"; else set -- /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11; fi
    for python; do
        if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    die "Python 3.11 or later with venv is needed (on Debian: apt install python3-venv), or name one with PYTHON=."
}

base_of() { "$1" -c 'import sys; print(sys.base_prefix, sys.version_info[:2])'; }

is_usable() {
    "$home/bin/python" -c 'import pip' 2>/dev/null &&
        { [ -z "${PYTHON:-}" ] || [ "$(base_of "$PYTHON")" = "$(base_of "$home/bin/python")" ]; }
}

restore_home() {
    rm -rf "$home"
    [ ! -e "$home.old" ] || mv "$home.old" "$home"
}

install_checkerd() {
    source=$(mktemp -d)
    undo=:
    trap 'rm -rf "$source"; $undo' EXIT
    trap 'exit 130' INT TERM
    if ! is_usable; then
        choose_python
        rm -rf "$home.old"
        [ ! -e "$home" ] || mv "$home" "$home.old"
        undo=restore_home
        "$python" -m venv "$home"
    fi
    # Built from a copy, so that root leaves no files in the source tree.
    cp -R pyproject.toml README.md checkerd etc systemd wrapper "$source"
    "$home/bin/python" -m pip install --quiet --disable-pip-version-check "$source"
    status=0
    "$home/bin/python" -Im checkerd.cli install --prefix "$prefix" || status=$?
    # Only a refusal changes nothing. After any other failure, the units may already point at the new environment.
    [ "$status" != 2 ] || die "If the fault is in the Python, name another with PYTHON= (on Debian: apt install python3-venv)."
    undo=:
    rm -rf "$home.old"
    return "$status"
}

uninstall_checkerd() {
    [ -e "$home" ] || die "There is no $home. Give the PREFIX= that you installed with; after pip, pipx or uv, run: checker uninstall"
    "$home/bin/python" -Ic 'import checkerd.cli.install' 2>/dev/null ||
        die "The checkerd in $home cannot remove itself. Mend it with 'make install', then run this again."
    "$home/bin/python" -Im checkerd.cli uninstall --prefix "$prefix"
    rm -rf "$home"
}

[ "$(id -u)" = 0 ] || die "This needs root: sudo make $1"
umask 022
"$1_checkerd"
