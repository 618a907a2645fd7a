#!/usr/bin/env bash
# Usage: scripts/setup.sh EXTRAS
# Install the checkout into .venv with those extras.
set -euo pipefail
cd -P "$(dirname "$0")/.."
extras=$1

has_right_python() {
    [[ $(.venv/bin/python -V 2>/dev/null) == "Python $(<.python-version)."* ]]
}

# The stamp is written last, so an interrupted run is never taken for a finished one.
stamp=.venv/.installed-$extras
wanted="$PWD $(cat pyproject.toml setup.py | cksum)"
if has_right_python && [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; then
    exit 0
fi

python=$(bash scripts/find_python.sh)
bash scripts/system_packages.sh "$python"

# A .venv that was moved or copied still runs its scripts from the old place.
if ! { has_right_python && grep -qsF "$PWD/.venv" .venv/bin/activate &&
    .venv/bin/python -m pip -V &>/dev/null; }; then
    echo "setup: creating .venv"
    rm -rf .venv
    "$python" -m venv .venv
fi

# pip writes INSTALLER after a package's files. Without it, the package is only partly there.
for record in .venv/lib/python*/site-packages/*.dist-info; do
    [[ -e $record/INSTALLER ]] || rm -rf "$record"
done

echo "setup: installing into .venv. The first time takes some minutes, as CosmoSIS compiles."
.venv/bin/python -m pip install --disable-pip-version-check --quiet --editable ".[$extras]"
echo "$wanted" >"$stamp"
echo "setup: done"
