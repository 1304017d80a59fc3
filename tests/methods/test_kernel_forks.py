"""A process that forks while another thread compiles. Each case runs in a new process, with an empty kernel cache."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import gc, os, signal, sys, threading, time
import numpy as np
from numba.core import event

def use_kernel():
    from divsvc.methods.kernel.vectors import to_units

    units, _, _ = to_units(np.array([[3.0, 4.0]]))
    assert np.allclose(units[0, :2], [0.6, 0.8])

def fork_and_run(callback):
    pid = os.fork()
    if pid == 0:
        signal.alarm(120)
        callback()
        assert gc.isenabled()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

def use_kernel_in_new_thread():
    thread = threading.Thread(target=use_kernel)
    thread.start()
    thread.join()

started = threading.Event()
"""
DURING_FIRST_COMPILE = """
class Listener(event.Listener):
    def on_start(self, _):
        started.set()
    def on_end(self, _):
        pass
event.register("numba:compile", Listener())
threading.Thread(target=use_kernel).start()
started.wait()
fork_and_run(lambda: (use_kernel(), use_kernel_in_new_thread()))
"""
WHILE_LOCK_IS_HELD = """
import divsvc.methods.kernel.vectors
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
def hold_lock():
    with {lock}:
        started.set()
        time.sleep(0.2)
threading.Thread(target=hold_lock).start()
started.wait()
fork_and_run(use_kernel_in_new_thread)
"""
# The fork must wait for the write before it takes the compile locks, whenever numba was imported.
BEFORE_A_WRITE_COMPILES = """
import divsvc
from divsvc import limits
limits.BUSY_SECONDS = 600
service = divsvc.open(sys.argv[1])
service.save_table("first", {"a": [1]})
import divsvc.methods.kernel.vectors
def write():
    with service.database.write():
        started.set()
        time.sleep(0.2)
        use_kernel()
threading.Thread(target=write).start()
started.wait()
fork_and_run(lambda: (use_kernel(), service.save_table("child", {"a": [1]})))
"""
CASES = {
    "first compile": DURING_FIRST_COMPILE,
    "numba lock": WHILE_LOCK_IS_HELD.format(lock="global_compiler_lock"),
    "llvm lock": WHILE_LOCK_IS_HELD.format(lock="ffi.lib._lock"),
    "compile in a write": BEFORE_A_WRITE_COMPILES,
}


@pytest.mark.parametrize("case", CASES)
def test_a_forked_child_runs_kernels(case, db, tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + CASES[case], db]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert (done.returncode, done.stderr) == (0, "divsvc: compiling the float64 vectors kernel (once per install)\n")
