"""Every benchmark, or those named: `python -m benchmarks [NAME ...]`. Exits with 1 on a miss."""

import subprocess
import sys

from benchmarks.runs import SHARED

NAMES = (
    "long_tests",
    "accuracy",
    "side_by_side",
    "kids",
    "problems",
    "black_boxes",
    "diagnostics",
    "estimators",
    "combination",
    "nested",
    "paper",
    "scale",
    "device",
    "cluster",
    "ranks",
    "theory_cost",
    "maps",
    "pictures",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
if not SHARED.is_dir():
    sys.exit(f"The benchmarks need the reference data in {SHARED}.")
statuses = [
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode
    for name in sys.argv[1:] or NAMES
]
sys.exit(int(any(statuses)))
