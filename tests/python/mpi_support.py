"""Starts jobs with mpirun, on this machine alone."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading

import pytest

# Ranks talk through shared memory, and to mpirun over the loopback interface.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_mpi_yield_when_idle": "0",
    "OMPI_MCA_osc": "pt2pt",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "DEVPLUG_COMM_TIMEOUT": "120",
    "DEVPLUG_CPU_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def require_mpi(prefix):
    if not shutil.which("mpirun") or not any(prefix.glob("lib*/**/devplug-mpi.so")):
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("needs Open MPI's mpirun, and a devplug that was built with --enable-mpi")


def end_job(process):
    """Each rank has a process group of its own, in mpirun's session."""
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(int(entry)) == process.pid:
                os.kill(int(entry), signal.SIGKILL)


@contextlib.contextmanager
def started(*commands, options=(), env=None, wrapper=(), timeout=3600):
    """Starts a rank for each command, and gives mpirun's Popen. The job ends with the block."""
    # Open MPI 4.1.4 may crash in passing its input to a rank that has closed the pipe.
    line = [*wrapper, "mpirun", "--oversubscribe", "--bind-to", "none", "--stdin", "none", *options]
    for rank, command in enumerate(commands):
        line += [":"] * (rank > 0) + ["-n", "1", *command]
    added = {key: str(value) for key, value in (env or {}).items()}
    with subprocess.Popen(
        [str(word) for word in line],
        env=os.environ | SETTINGS | added,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        limit = threading.Timer(timeout, end_job, [process])
        limit.start()
        try:
            yield process
        finally:
            limit.cancel()
            end_job(process)


def mpirun(*commands, timeout=600, **options):
    """Runs a rank for each command, a list of words. `mpirun(*[command] * 3)` is `mpirun -n 3`."""
    with started(*commands, **options) as process:
        stdout, stderr = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
