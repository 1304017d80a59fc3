"""`divsvc warm` leaves nothing to compile."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import divsvc
from divsvc.cli import warm
from tests.support import ROOT, without_roots_powers

# In place of the real kernels, which take minutes: the two that scale vectors.
FEW_KERNELS = """

def _every_kernel():
    from divsvc.methods.kernel import jit, vectors

    return {kernel.name: kernel for kernel in jit.KERNELS}
"""
USE = "import numpy; from divsvc.methods.kernel.vectors import to_units; to_units(numpy.ones((2, 2)))"


@pytest.fixture
def site(tmp_path):
    shutil.copytree(ROOT / "divsvc", tmp_path / "divsvc", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "divsvc/cli/warm.py").open("a") as module:
        module.write(FEW_KERNELS)
    (tmp_path / "home").mkdir(0o555)
    return tmp_path


def python(site, *arguments, **variables):
    environment = {"PYTHONPATH": str(site), "HOME": str(site / "home"), "PATH": os.environ["PATH"], **variables}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=site,
        env=environment,
        capture_output=True,
        text=True,
        preexec_fn=without_roots_powers,
    )


def test_it_finds_every_kernel():
    methods = set(divsvc.METHODS)
    source = "".join(file.read_text() for file in (ROOT / "divsvc").rglob("*.py"))
    declared = set(re.findall(r'@kernel\(\s*"(.*?)"', source))
    assert "repair" in declared
    assert set(warm._every_kernel()) >= declared | methods | {
        "registered",
        "one-pool mmr",
        "float32 vectors",
        "float64 vectors",
    }
    assert set(divsvc.METHODS) == methods


def test_what_it_compiles_serves_from_a_read_only_package(site):
    done = python(site, "-m", "divsvc", "warm")
    assert "2 kernels are ready for this CPU" in done.stdout, done.stderr
    for path in (site / "divsvc").rglob("*"):
        path.chmod(0o555)
    assert python(site, "-c", USE).stderr == ""
    if "x86-64-v3" in done.stdout:
        assert python(site, "-c", USE, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="").stderr == ""
    assert python(site, "-m", "divsvc", "warm").returncode == 0


def test_it_fails_where_it_can_keep_nothing(site):
    done = python(site, "-m", "divsvc", "warm", NUMBA_CACHE_DIR=str(site / "home" / "kernels"))
    assert done.returncode == 1
    assert "set NUMBA_CACHE_DIR to a writable folder" in done.stderr
    assert "Traceback" not in done.stderr
