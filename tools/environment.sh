#!/bin/sh
# Makes .venv with the Python of .python-version, and puts uv in it. A .venv of another Python is replaced.
# With --check it only tells, by its exit status, whether .venv has that Python.
set -eu
wanted=$(cat .python-version)

is_wanted() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$wanted" ]
}

find_python() {
    for python in "python$wanted" python3 python; do
        if is_wanted "$python"; then
            echo "$python"
            return
        fi
    done
    command -v uv >/dev/null || return 1
    uv python find --system "$wanted" 2>/dev/null ||
        { uv python install --no-bin "$wanted" >/dev/null 2>&1 && uv python find --system "$wanted"; }
}

if [ "${1:-}" = --check ]; then
    is_wanted .venv/bin/python
    exit
fi

if ! is_wanted .venv/bin/python; then
    python=${PYTHON:-$(find_python || true)}
    if ! is_wanted "$python"; then
        echo "Python $wanted is needed${PYTHON:+, and $PYTHON is not that}: get it with \`uv python install $wanted\`," \
            "from your package manager or from python.org, or name it with PYTHON=PATH." >&2
        exit 1
    fi
    # The Python that was found may be reached through the old environment.
    python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
    rm -rf .venv
    "$python" -m venv .venv
fi
if [ ! -x .venv/bin/uv ]; then
    .venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip >/dev/null
    .venv/bin/python -m pip install -q --disable-pip-version-check uv
fi
