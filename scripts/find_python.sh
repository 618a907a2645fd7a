#!/usr/bin/env bash
# Print the path of the Python that .python-version names, fetching one if there is none.
# PYTHON names an interpreter to use in place of a search.
set -euo pipefail
cd -P "$(dirname "$0")/.."
version=$(<.python-version)

# A version manager's shim can exist and still not run, so each candidate is asked.
print_first() {
    local candidate ask="import sys; assert '%d.%d' % sys.version_info[:2] == '$version'"
    for candidate; do
        "$candidate" -c "$ask; print(sys._base_executable)" 2>/dev/null && exit 0
    done
    return 0
}

if [[ -n ${PYTHON:-} ]]; then
    print_first "$PYTHON"
    echo "setup: $PYTHON is not Python $version. Leave PYTHON unset to have one found." >&2
    exit 1
fi

IFS=$'\n'
print_first $(type -ap "python$version" python3) .python/bin/python \
    "${HOME:-}/.local/bin/python$version" "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version"*/bin/python

if type -p uv >/dev/null && uv python install "$version" >&2; then
    print_first "$(uv python find --system "$version")"
fi
for conda in $(type -p micromamba mamba conda); do
    echo "setup: fetching Python $version from conda-forge into .python" >&2
    "$conda" create -qy -p "$PWD/.python" --override-channels -c conda-forge "python=$version" >&2 &&
        print_first .python/bin/python
done
echo "setup: there is no Python $version here. Run this, and then make again:" >&2
echo "    pipx run uv python install $version" >&2
exit 1
