"""Under a real mpiexec."""

import functools
import json
import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from samediff import MissingExtraError, threads
from samediff.distributed import team
from samediff.listeners import CheckpointListener
from tests.cuda import stand_in
from tests.distributed import scenarios
from tests.support import ROOT, assert_close, run_python


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    """The test's own process starts no MPI, which its children would inherit."""
    for module in ("distributed", "front", "training.trainer"):
        monkeypatch.setattr(f"samediff.{module}.whole_team", lambda: team.ALONE)


def launched(ranks, scenario, folder):
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)]
    command = [*mpiexec, sys.executable, "-m", "tests.distributed.scenarios", scenario, folder]
    environment = {k: v for k, v in os.environ.items() if k != "SAMEDIFF_NUM_THREADS"}
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=200, check=False
    )


def reports(ranks, scenario, folder):
    done = launched(ranks, scenario, folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)], done.stdout


expected_results = functools.cache(scenarios.results)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_reach_the_results_of_one_process(ranks, tmp_path):
    (first, *others), printed = reports(ranks, "report", tmp_path)
    assert first["results"].keys() == expected_results().keys()
    for name, expected in expected_results().items():
        assert_close(first["results"][name], expected, 1e-9)
    assert others == [first] * (ranks - 1)
    assert first["differing"]["untouched"] < 0.45  # With one mask for all, it would be a half.
    assert first["threads"] <= max(1, len(threads.allowed_cores()) // ranks)
    assert [line.split(":")[0] for line in printed.splitlines()] == ["epoch 1/2", "epoch 2/2"]


def test_a_killed_job_resumes_on_another_number_of_ranks(tmp_path):
    assert launched(2, "killed", tmp_path).returncode != 0
    assert CheckpointListener(tmp_path).latest.name == "step-000000004.samediff"
    assert launched(3, "resumed", tmp_path).returncode == 0
    resumed = json.loads((tmp_path / "resumed.json").read_text())
    assert_close(resumed, scenarios.fitted(scenarios.DATA), 1e-9)


@pytest.mark.parametrize(
    ("scenario", "causes"),
    [
        ("raising", ["Rank 1 failed", "ZeroDivisionError"]),
        ("not_finite", ["Rank 1 failed", "the loss is nan"]),
        ("raising_before_mpi", ["Rank 1 failed", "no data here"]),
        ("leaving", ["rank 1 has ended"]),
        ("other_data", ["unless it is a shard", "22 shuffled examples in batches of 11 on rank 1"]),
    ],
)
def test_a_failure_on_one_rank_ends_the_job_with_its_cause(scenario, causes, tmp_path):
    done = launched(2, scenario, tmp_path)
    assert done.returncode != 0
    assert all(cause in done.stderr for cause in causes), done.stderr


def test_a_rank_ends_only_once_its_cause_has_been_read():
    script = "from samediff.launcher import end_job; end_job(KeyError('the cause'))"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stderr=subprocess.PIPE) as rank:
        select.select([rank.stderr], [], [])
        with pytest.raises(subprocess.TimeoutExpired):
            rank.wait(0.3)
        assert b"the cause" in rank.stderr.read()


@pytest.mark.skipif(not stand_in.IS_AVAILABLE, reason="needs CuPy and g++")
def test_each_rank_takes_its_gpu_and_sums_through_nccl(tmp_path):
    for rank, found in enumerate(reports(2, "on_gpus", tmp_path)[0]):
        assert_close(found["result"], scenarios.fitted(scenarios.DATA), 1e-9)
        assert found["log"] == [f"device {rank}", f"rank {rank} of 2", *["sum"] * 6]


def test_the_same_script_runs_alone():
    script = """
        from tests.distributed import scenarios
        print(scenarios.distributed.size(), scenarios.fitted(scenarios.DATA))
    """
    assert run_python(script) == f"1 {scenarios.fitted(scenarios.DATA)}"


def test_ranks_that_mpi_does_not_see_are_an_error():
    script = """
        import samediff
        try:
            samediff.distributed.size()
        except samediff.BackendError as error:
            print(error)
    """
    assert "started 4 ranks, but MPI sees only one" in run_python(script, SLURM_STEP_NUM_TASKS="4")


def test_only_a_launched_job_needs_the_extra(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    assert team.whole_team.__wrapped__() is team.ALONE
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(MissingExtraError, match="'mpi' extra"):
        team.whole_team.__wrapped__()


@pytest.mark.parametrize(
    ("others", "quota", "share"),
    [
        ([range(12)] * 2, 99, 4),
        ([range(12, 24)], 99, 12),
        ([range(12)] * 20, 99, 1),
        ([range(12)], 6, 3),
    ],
)
def test_ranks_on_a_host_share_its_cores(monkeypatch, others, quota, share):
    monkeypatch.delenv("SAMEDIFF_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "allowed_cores", lambda: set(range(12)))
    monkeypatch.setattr(threads, "cpu_quota", lambda *_: quota)
    assert threads.share_of_threads([*map(set, [range(12), *others])]) == share
