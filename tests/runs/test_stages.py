"""Separate jobs for simulating and training, and merging a job array."""

import argparse
import re
import shutil

import numpy as np
import pytest

from sbi_sampler.cli.commands import merge
from sbi_sampler.core.errors import SbiError
from sbi_sampler.simulation.store import Store
from tests.toys.toy import RECHECKS, Toy, simulations

TASK = ("sbi.stage=simulate", "sbi.mode=batch", "sbi.simulations=25")


def test_alternating_stages_give_the_unbroken_run(toy, unbroken):
    mark, turns = toy.store_folder.with_name("simulations_planned"), 0
    while turns == 0 or mark.exists():
        assert not toy.chain.exists()
        assert toy.call("sbi.stage=simulate").last_line.endswith("stage = train.")
        assert not mark.exists()
        calls = len(toy.calls())
        toy.call("sbi.stage=train")
        assert len(toy.calls()) == calls
        turns += 1
    assert turns == len(unbroken.store().batches) - 1
    assert simulations(toy.store()) == simulations(unbroken.store())
    assert np.array_equal(toy.rows(), unbroken.rows())


def test_a_stage_run_twice_does_nothing_more(toy):
    for stage in ("simulate", "train"):
        toy.call(f"sbi.stage={stage}")
        before = toy.store().next_index, len(toy.calls()) + RECHECKS * (stage == "simulate")
        toy.call(f"sbi.stage={stage}")
        assert (toy.store().next_index, len(toy.calls())) == before


def test_training_refuses_a_missing_or_changed_store(toy, finished):
    assert "stage = simulate first" in toy.call("sbi.stage=train", status=1).last_line
    result = finished.call("sbi.stage=train", values=["toy.offset=0.1"], status=1)
    assert "the fixed value of toy--offset" in result.last_line
    assert finished.store_folder.exists()
    assert not toy.calls() + finished.calls()


def test_a_stage_is_refused_beside_another_sampler(toy):
    result = toy.call("sbi.stage=train", "runtime.sampler=sbi emcee", status=1)
    assert "no other sampler" in result.last_line


def run_task(toy, seed, *options, **keywords):
    name = f"tasks/{seed}.txt"
    toy.call(*TASK, f"sbi.seed={seed}", f"output.filename={name}", *options, **keywords)
    return toy.folder / name


def run_merge(toy, *runs):
    return merge.run(argparse.Namespace(out=toy.chain, runs=list(runs)))


def test_merging_counts_each_simulation_once(toy):
    first, second, third = (run_task(toy, seed) for seed in (1, 2, 3))
    copy = shutil.copytree(first.with_suffix(".sbi"), toy.folder / "copy.sbi")
    run_merge(toy, first, second, copy, second.with_suffix(".sbi") / "store")
    run_merge(toy, second, third)  # on top of what it holds
    probe, design = ([tuple(r.theta) for r in b.requests] for b in toy.store().batches.values())
    every = {
        tuple(request.theta)
        for task in (first, second, third)
        for batch in Store.open(task.with_suffix(".sbi") / "store").batches.values()
        for request in batch.requests
    }
    assert sorted(design) == sorted(every - set(probe))

    calls, total = len(toy.calls()), len(probe + design)
    result = toy.call(*TASK, "sbi.stage=train")
    assert result.last_line.startswith(f"sbi: Converged after {total} simulations. Checks passed")
    assert len(toy.calls()) == calls
    toy.assert_exact_posterior()
    toy.call(f"sbi.simulations={total + 15}")
    assert len(toy.calls()) == calls + 15 + RECHECKS


def test_merged_noisy_tasks_need_no_new_derivatives(toy):
    noisy = ("sbi.compression=fixed", "sbi.noise_draws=1", "sbi.simulations=100")
    tasks = [run_task(toy, seed, *noisy) for seed in (1, 2)]
    run_merge(toy, *tasks)
    merged, task = toy.store(), Store.open(tasks[0].with_suffix(".sbi") / "store")
    assert list(merged.batches) == list(task.batches)
    seeds = [request.seed for request in merged.batches[0, "design"].requests]
    assert len(set(seeds)) == len(seeds) >= 2 * len(task.batches[0, "design"].requests)
    assert (0, "derivatives 1") in merged.batches
    calls = len(toy.calls())
    toy.call(*TASK, *noisy, "sbi.stage=all")
    assert len(toy.calls()) == calls + RECHECKS
    assert toy.chain.exists()


def test_merging_refuses_another_pipeline_by_name(toy):
    same, other = run_task(toy, 1), run_task(toy, 2, values=["toy.offset=0.1"])
    with pytest.raises(SbiError, match=r"2\.txt is not from .*1\.txt.*fixed value of toy--offset"):
        run_merge(toy, same, other)
    with pytest.raises(SbiError, match=r"absent\.txt is not a run"):
        run_merge(toy, same, toy.folder / "absent.txt")
    with pytest.raises(SbiError, match="this differs: extra output toy--total"):
        run_merge(toy, same, run_task(toy, 3, TOY_TOTAL=1))
    assert not toy.store_folder.exists()


_SCHEDULER = {
    "srun": '[ -z "$SLURM_GPUS" ] || exit 1; while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "sbatch": """
        for word; do [[ $word == --* ]] || script=$word; done
        tasks=$(sed -n 's/^#SBATCH --array=1-//p' "$script")
        for task in $(seq "${tasks:-1}"); do
            grep -q -e --gpus "$script" && export SLURM_GPUS=1
            SLURM_ARRAY_TASK_ID=$task bash -e "$script" >&2 || exit
        done
        echo 1""",
}


@pytest.mark.parametrize("example", ["rounds", "array"])
def test_the_slurm_examples_run(repo, tmp_path, example):
    """With a queue that runs each job at once, on one rank."""
    toy = Toy.create(tmp_path / example)
    blocks = re.findall(r"```bash\n(.*?)```", (repo / "docs/clusters.md").read_text(), re.S)
    scripts = {m[1]: text for text in blocks if (m := re.search(r"^# (\S+\.sh)$", text, re.M))}
    scripts |= {name: f"#!/bin/bash\n{text}\n" for name, text in _SCHEDULER.items()}
    for name, text in scripts.items():
        (toy.folder / name).write_text(re.sub(r"--array=1-\d+", "--array=1-2", text))
        (toy.folder / name).chmod(0o755)
    ini = toy.folder / "pipeline.ini"
    ini.write_text(ini.read_text().replace("simulations = 40", "simulations = 25"))
    result = toy.launch(["bash", "-ec", f"PATH=$PWD:$PATH; . ./submit_{example}.sh"]).wait()
    assert result.status == 0, result.log
    toy.assert_exact_posterior()
