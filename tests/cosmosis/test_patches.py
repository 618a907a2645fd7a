"""What the plug-in mends in CosmoSIS, under a real MPI."""

import os
import shlex
import sys

import pytest

# Messages from one rank never overtake each other, so any that are left come before the last.
COMMAND = """
from cosmosis.main import main
from mpi4py.MPI import COMM_WORLD as world

assert not main()
if world.rank == 0:
    world.send("last", 1)
else:
    left = list(iter(lambda: world.recv(source=0), "last"))
    with open("left.txt", "w") as file:
        file.write(repr(left))
"""


@pytest.mark.parametrize(
    ("name", "left"), [("cosmosis", "[]"), ("a_script_keeps_its_pool", "[<Close pool message>]")]
)
def test_the_command_leaves_no_message_for_mpi_to_choke_on(toy, name, left):
    """Under any other name the pool is as CosmoSIS made it, which shows that a message is seen."""
    (toy.folder / name).write_text(COMMAND)
    launcher = shlex.split(os.environ.get("TOY_MPIRUN", "mpirun"))
    arguments = ["pipeline.ini", "--mpi", "-p", "runtime.sampler=sbi emcee"]
    result = toy.launch([*launcher, "-n", "2", sys.executable, name, *arguments]).wait()
    assert result.status == 0, result.log
    assert (toy.folder / "left.txt").read_text() == left
