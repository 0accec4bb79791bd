"""Jobs that go wrong must end, say why, and leave no process behind."""

import os
import signal

import pytest

import jobs

FAILURES = {
    "raise": (1, "ValueError: a bad batch", "rank 1 exited with status 1"),
    "return at once": (1, "init_process_group: rank 1 exited without taking part"),
    "0": (1, "all_reduce: rank 1 exited without taking part"),
    "7": (7, "rank 1 exited with status 7"),
    "die": (128 + signal.SIGKILL, "rank 1 was ended by signal 9"),
    "vanish": (1, "rank 1 exited without leaving MPI"),
    "abort": (1, "MPI_Abort", "which ends the job"),
}


@pytest.mark.parametrize("way", FAILURES)
def test_one_ranks_end_is_the_jobs(way):
    status, *messages = FAILURES[way]
    done = jobs.run(jobs.nproc(2, "failing.py", way))
    assert done.returncode == status, done.stderr
    for message in messages:
        assert message in done.stderr


def test_an_error_ends_a_job_of_mpiexecs():
    done = jobs.run(jobs.mpiexec(2, "failing.py", "raise at once"))
    assert done.returncode != 0 and "ValueError: too early" in done.stderr


def test_ctrl_c_interrupts_the_ranks():
    with jobs.started(jobs.nproc(2, "failing.py", "stall")) as job:
        assert job.stdout.readline() == "stalling\n"
        os.killpg(job.pid, signal.SIGINT)
        done = jobs.finish(job)
    assert done.returncode == 130 and "KeyboardInterrupt" in done.stderr


def test_the_ranks_end_when_the_command_is_killed():
    with jobs.started(jobs.nproc(2, "failing.py", "stall")) as job:
        assert job.stdout.readline() == "stalling\n"
        job.kill()
        assert jobs.finish(job).returncode == -signal.SIGKILL


def test_processes_from_torchrun_are_refused_and_do_not_train_alone():
    done = jobs.run([*jobs.RUN, jobs.PROGRAMS / "failing.py", "0"], RANK="0", WORLD_SIZE="2")
    assert done.returncode == 1 and "WORLD_SIZE is 2" in done.stderr and "--nproc" in done.stderr
