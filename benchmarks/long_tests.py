"""The tests of accuracy that take too long for `make test`."""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main(["-m", "long", "--numprocesses", "2", "--dist", "loadfile"]))
