"""No acknowledged write is lost when the process is killed or its writes start to fail.

`--moments N` tests N crash points for each failure mode: at least one in each phase, at most 140.
"""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from wcirs_core.library import Library, encoding
from wcirs_core.library.health import check_library_contents

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
workload = pytest.importorskip("tests.faults.workload", reason="requires the resource module")

CRASH_POINTS_PER_PHASE = 20


class ReferenceRun(NamedTuple):
    states: list
    """The library's state after each step."""
    statement_counts: dict


class CrashedRuns(NamedTuple):
    expected_exit_code: int
    output_directory: Path
    """Contains one library for each crash point, named by its index."""
    outcomes: list
    """The exit code and the completed step count for each crash point."""


def count_crash_points(config):
    return max(config.getoption("moments"), len(workload.PHASES))


def pytest_generate_tests(metafunc):
    if "crash_index" in metafunc.fixturenames:
        metafunc.parametrize("crash_index", range(count_crash_points(metafunc.config)))


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    workload.prepare_workload(directory := tmp_path_factory.mktemp("workload"))
    return directory


@pytest.fixture(scope="module")
def reference_run(input_directory):
    states, injector = [], workload.FailureInjector()
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(encoding, "_MAX_BATCH_IMAGE_COUNT", workload.IMPORT_BATCH_SIZE)
        patched.setattr(sqlite3, "connect", injector.connect)
        workload.run_workload(
            input_directory,
            input_directory / "reference",
            injector,
            lambda library: states.append(workload.dump_library_state(library)),
        )
    return ReferenceRun(states, injector.statement_counts)


@pytest.fixture(scope="module", params=workload.FAILURE_MODES)
def crashed_runs(request, input_directory, reference_run, tmp_path_factory, pytestconfig):
    failure_mode, rng = request.param, random.Random(request.param)
    statement_indices = {
        phase: rng.sample(range(reference_run.statement_counts[phase]), CRASH_POINTS_PER_PHASE)
        for phase in workload.PHASES
    }
    # The phases are interleaved, so that a small --moments still covers all of them.
    crash_points = [
        (phase, statement_indices[phase][sample_index])
        for sample_index in range(CRASH_POINTS_PER_PHASE)
        for phase in workload.PHASES
    ][: count_crash_points(pytestconfig)]
    output_directory = tmp_path_factory.mktemp(failure_mode)
    arguments = [input_directory, output_directory, failure_mode, json.dumps(crash_points)]
    stdout = subprocess.check_output(
        [sys.executable, "-m", workload.__name__, *arguments],
        cwd=pytestconfig.rootpath,
        timeout=900,
    )
    exit_code = -signal.SIGKILL if failure_mode == "kill" else workload.EXPECTED_ERROR_EXIT_CODE
    return CrashedRuns(exit_code, output_directory, json.loads(stdout))


def test_workload_resumes_after_crash_without_loss(
    input_directory, reference_run, crashed_runs, crash_index
):
    exit_code, step_count = crashed_runs.outcomes[crash_index]
    assert exit_code == crashed_runs.expected_exit_code
    with Library(crashed_runs.output_directory / str(crash_index)) as library:
        health = check_library_contents(library.directory)
        assert health.problems == []
        assert len(list(library.directory.glob("images/*.sqlite"))) == health.exams
        assert list(library.directory.glob(".wcirs-*")) == []
        if step_count:
            assert workload.dump_library_state(library) == reference_run.states[step_count - 1]
        for _, step in list(workload.iter_steps(library, input_directory))[step_count:]:
            step()
        assert workload.dump_library_state(library) == reference_run.states[-1]
