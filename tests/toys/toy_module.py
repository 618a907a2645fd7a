"""A linear model with Gaussian noise, which misbehaves on request.

Its faults come from the environment, so that they leave the pipeline's fingerprint alone. Each call
is logged in calls.log, as `event process rank a time` and then what the process has loaded.
"""

import ctypes
import errno
import getpass
import logging
import os
import platform
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

RANK = int(os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or 0)
RESPONSE = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, -0.5]])
SIGMA = 0.1


def setup(options):
    if os.environ.get("TOY_SETUP_FAILS_ON") == str(RANK):
        raise RuntimeError("no data on this node")
    data = np.loadtxt(options["module_options", "data_file"])
    if os.environ.get("TOY_IMPORTS_MPI"):
        from mpi4py import MPI  # noqa: F401
    data += float(os.environ.get("TOY_DATA_SHIFT", 0))
    return data, options.get_bool("module_options", "noisy", False)


def execute(block, config):
    data, noisy = config
    a, b, offset = (block["toy", name] for name in ("a", "b", "offset"))
    record("start", a)
    if print_values := os.environ.get("TOY_PRINTS"):
        print_everywhere(f"{print_values} {a} {b}")
    misbehave(a)
    if os.environ.get("TOY_USES_TENSORFLOW"):
        use_tensorflow()
    theory = RESPONSE @ [a, b] + offset
    theory *= float(os.environ.get("TOY_GAIN", 1))
    sigma = SIGMA * float(os.environ.get("TOY_ERRORS", 1))
    block["toy", "total"] = a + b + float(os.environ.get("TOY_TOTAL", 0))
    block["data_vector", "toy_data"] = data
    if noisy:  # from the global state, as most users' modules do
        block["data_vector", "toy_simulation"] = theory + sigma * np.random.randn(4)  # noqa: NPY002
    else:
        block["data_vector", "toy_theory"] = theory
        block["data_vector", "toy_covariance"] = sigma**2 * np.eye(4)
        block["likelihoods", "toy_like"] = -np.sum((theory - data) ** 2) / sigma**2 / 2
    record("end", a)
    if folder := os.environ.get("TOY_MOVES_TO"):
        os.chdir(folder)
    return 0


def cleanup(config):
    if RANK == 0 and Path(sys.argv[0]).name == "cosmosis":
        print("the toy has cleaned up")
    return 0


def record(event, a):
    line = f"{event} {os.getpid()} {RANK} {a!r} {time.time()} {'tensorflow' in sys.modules}"
    if os.environ.get("TOY_COUNTS_THREADS"):
        line += f" {max(pool['num_threads'] for pool in threadpool_info())}"
    with Path("calls.log").open("a") as file:
        file.write(line + "\n")


def print_everywhere(text):
    print(text)
    print(text, file=sys.stderr)
    warnings.warn(text, stacklevel=1)
    logging.getLogger("cosmosis").error(text)
    os.write(2, text.encode())
    ctypes.CDLL(None).puts(text.encode())
    subprocess.run(["echo", text], check=True)


def use_tensorflow():
    """As an emulator does. Its threads do not survive a fork."""
    import tensorflow as tf

    tf.function(lambda x: tf.reduce_sum(x @ x) + tf.reduce_sum(x * x))(tf.ones((200, 200))).numpy()


def misbehave(a):
    if sleep := float(os.environ.get("TOY_SLEEP", 0)):
        time.sleep(sleep * (0.2 + 1.6 * (a * 7919 % 1)))  # uneven, with a mean of `sleep`
    fault = os.environ.get("TOY_FAULT")
    if not fault or a <= float(os.environ.get("TOY_ABOVE", 0.5)):
        return
    if fault not in ("raise", "missing file") and not Path("output/chain.sbi/store").exists():
        return  # the probe is still running, on the root alone
    if os.environ.get("TOY_RANK", str(RANK)) != str(RANK):
        time.sleep(0.03)  # so that the faulty rank gets its turn
        return
    try:
        Path("has_failed").touch(exist_ok="TOY_ONCE" not in os.environ)
    except FileExistsError:
        return
    FAULTS[fault](a)


def raise_with_details(a):
    who = f"{getpass.getuser()}@{platform.node()}"
    raise ValueError(f"{who} has no {Path.cwd()}/table.txt or /scratch/me/b.txt for a = {a}")


def swallow_a_signal(a):
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    except BaseException:
        raise ValueError("the solver failed") from None


def run_out_of_memory(a):
    raise MemoryError("the toy is too big")


def fill_the_disk(a):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def wait_while_held(a):
    while Path("hold").exists():
        time.sleep(0.02)


FAULTS = {
    "raise": raise_with_details,
    "missing file": lambda a: Path(f"/scratch/me/{a}.txt").read_text(),
    "memory": run_out_of_memory,
    "full disk": fill_the_disk,
    "segfault": lambda a: ctypes.string_at(0),
    "killed": lambda a: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda a: sys.exit(0),
    "fortran stop": lambda a: ctypes.CDLL(None).exit(0),
    "hang": lambda a: time.sleep(600),
    "hold": wait_while_held,
    "keep the lock": lambda a: ctypes.PyDLL(None).sleep(2),
    "swallow": swallow_a_signal,
}
