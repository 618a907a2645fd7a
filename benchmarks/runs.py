"""Run commands as a user would, and measure them."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sbi_sampler.core.errors import UNTRUSTED_STATUS

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
STANDIN = SHARED / "standin"
RESULTS = ROOT / "output" / "bench"
SBI = ["runtime.sampler=sbi", f"runtime.import_samplers={ROOT}/sbi_sampler/cosmosis/plugin.py"]


@dataclass(frozen=True)
class Usage:
    """`gigabytes` is the peak of the largest process."""

    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(command: Sequence[Any], log: Path, environment: Mapping[str, str] = {}) -> Usage:
    log.parent.mkdir(parents=True, exist_ok=True)
    shared = {"STANDIN": str(STANDIN), "KIDS_DATA_DIR": str(SHARED / "kids1000")}
    started = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=ROOT,
            env={**shared, **os.environ, **environment},
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, UNTRUSTED_STATUS):
        raise SystemExit(f"{command[0]} failed; see {log}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Usage(time.monotonic() - started, cpu_seconds, usage.ru_maxrss / 2**20)


def cosmosis(
    name: str, ini: Path, *options: str, launcher: Sequence[str] = (), flags: Sequence[str] = ()
) -> tuple[Path, Usage]:
    """A run from nothing, and its chain."""
    folder = RESULTS / name
    shutil.rmtree(folder, ignore_errors=True)
    chain = folder / "chain.txt"
    command = [*launcher, "cosmosis", ini, *flags, "-p", f"output.filename={chain}"]
    command += ["sbi.report=F", *options]  # only the benchmarks that time the report turn it on
    return chain, measure(command, folder / "log.txt")


def case_file(case: str) -> Path:
    return STANDIN / "cases" / f"{case}.npz"


def score(chain: Path, exact: Path) -> dict[str, float]:
    command = [sys.executable, "-B", STANDIN / "score.py", chain, exact]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def metadata(chain: Path, key: str) -> str:
    with chain.open() as lines:
        return next(line for line in lines if line.startswith(f"#{key}=")).split("=", 1)[1].strip()


def report(label: str, value: float, target: float, details: str = "") -> bool:
    verdict = "met" if value <= target else "MISSED"
    print(f"{label}: {value:.3g} (at most {target:g}: {verdict}) {details}", flush=True)
    return value <= target
