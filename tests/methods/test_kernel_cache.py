"""The cache of compiled kernels serves wherever it safely can. Whatever is wrong with it, they are compiled again."""

import io
import os
import platform
import shutil
import subprocess
import sys
from contextlib import redirect_stdout

import pytest

from divsvc.methods.kernel import cache
from divsvc.methods.kernel.processors import BASELINE, includes_baseline
from tests.support import ROOT, without_roots_powers

PROBE = """
from divsvc.methods.kernel.jit import Int, kernel
from divsvc.middle import K

@kernel("probe")
def probe(number: Int) -> int:
    return number + K
"""
# With one-hot features and tied scores, any change in rounding would show.
LISTS = """
import numpy as np
import divsvc

rng = np.random.default_rng(0)
features = np.hstack([rng.random((500, 40)) < 0.1, rng.normal(size=(500, 30)) * (rng.random((500, 1)) < 0.5)])
items = np.array([rng.choice(500, 100, replace=False) for _ in range(300)])
print(divsvc.diversify_batch(rng.integers(4, size=items.shape), items, features, 30).indices.tolist())
"""
NOBODY = 65534
OTHER_CPU = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}

needs_baseline = pytest.mark.skipif(
    platform.machine() != "x86_64" or not includes_baseline(), reason="needs an x86-64-v3 processor"
)


@pytest.fixture(scope="module")
def site_template(tmp_path_factory):
    """A copy of the package, with the smallest of kernels, which reads a limit through another module."""
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "divsvc", site / "divsvc", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "divsvc/probe.py").write_text(PROBE)
    (site / "divsvc/middle.py").write_text("from divsvc import limits\nK = limits.K\n")
    assert start(site) == (1001, "compiled")
    return site


@pytest.fixture
def site(site_template, tmp_path):
    return shutil.copytree(site_template, tmp_path / "site")


def run(site, code, **variables):
    """What a new process prints, and where it got its kernels."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_CACHE_DIR": str(site / "kernels"), "PYTHONPATH": str(site)}
    environment |= {"HOME": str(site / "home"), "XDG_CACHE_HOME": str(site / "home" / "cache"), **variables}
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=site,
        env=environment,
        capture_output=True,
        text=True,
        preexec_fn=without_roots_powers,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, "compiled" if "compiling" in done.stderr else "cached"


def start(site, **variables):
    printed, source = run(site, "from divsvc.probe import probe; print(probe.run(1))", **variables)
    return int(printed), source


def make_read_only(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)


def flip_the_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:99], flip_the_middle])
def test_a_damaged_file_is_replaced(site, damage):
    (file,) = site.glob("kernels/*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert start(site) == (1001, "compiled")
    assert start(site) == (1001, "cached")


def test_a_file_that_can_be_neither_read_nor_replaced_is_no_error(site):
    (file,) = site.glob("kernels/*/*")
    file.unlink()
    file.mkdir()
    assert start(site) == (1001, "compiled")
    assert list(site.glob("kernels/*/*")) == [file]


def test_a_cache_serves_when_it_is_moved_read_only_and_another_users(site, tmp_path_factory):
    image = tmp_path_factory.mktemp("image") / "site"
    shutil.copytree(site, image, copy_function=shutil.copy)  # with new times
    (file,) = image.glob("kernels/*/*")
    umask = os.umask(0)
    os.umask(umask)
    assert file.stat().st_mode & 0o777 == 0o666 & ~umask
    make_read_only(image)
    if os.getuid() == 0:
        for path in (image, *image.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
    assert start(image) == (1001, "cached")


def test_what_a_read_only_cache_lacks_is_kept_in_the_users_own(site):
    (file,) = site.glob("kernels/*/*")
    file.unlink()
    make_read_only(site / "kernels")
    assert start(site) == (1001, "compiled")
    assert start(site) == (1001, "cached")


@needs_baseline
def test_code_for_one_processor_is_not_run_on_another(site):
    assert start(site, **OTHER_CPU) == (1001, "compiled")


@needs_baseline
def test_code_for_the_baseline_runs_on_other_processors_with_the_same_lists(site):
    on_baseline, source = run(site, LISTS, NUMBA_CPU_NAME=BASELINE.name, NUMBA_CPU_FEATURES="")
    assert source == "compiled"
    make_read_only(site / "kernels")
    assert run(site, LISTS) == (on_baseline, "cached")
    assert run(site, LISTS, **OTHER_CPU) == (on_baseline, "cached")
    here = io.StringIO()
    with redirect_stdout(here):
        exec(LISTS, {})
    assert here.getvalue() == on_baseline


@needs_baseline
def test_code_for_the_baseline_is_not_run_on_an_older_processor(site):
    assert start(site, NUMBA_CPU_NAME=BASELINE.name, NUMBA_CPU_FEATURES="") == (1001, "compiled")
    assert start(site, NUMBA_CPU_NAME="nehalem", NUMBA_ENABLE_AVX="0") == (1001, "compiled")


def test_a_change_to_a_module_that_is_imported_indirectly_is_seen(site):
    with (site / "divsvc/limits.py").open("a") as limits:
        limits.write("K = 5\n")
    assert start(site) == (6, "compiled")


@pytest.mark.parametrize(
    ("source", "changed"),
    [
        ("methods/algorithms/coverage/__init__.py", "limits.py"),
        ("methods/algorithms/xquad.py", "methods/kernel/genres.py"),
        ("pools/kernels.py", "values/scores.py"),
    ],
)
def test_the_real_kernels_depend_on_what_they_import(source, changed, monkeypatch):
    files = [ROOT / "divsvc" / source]
    before = cache.source_digest(files)
    monkeypatch.setattr(cache, "_source", lambda file: file.read_bytes() + b"#" * (file == ROOT / "divsvc" / changed))
    assert cache.source_digest(files) != before
