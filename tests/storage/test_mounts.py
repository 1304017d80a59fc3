"""Small disks and files that are mounted on their own, on real mounts in a private mount namespace."""

import shutil
import subprocess
import sys

import pytest

import divsvc

UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture(scope="module", autouse=True)
def require_mount_namespaces(tmp_path_factory):
    command = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", tmp_path_factory.mktemp("mount")]
    if not shutil.which("unshare") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this system allows no mounts in a private mount namespace")


def start_in_namespace(code, *arguments):
    command = [*UNSHARE, sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


WRITE_ON_SMALL_DISKS = """
import shutil, subprocess, sys
from pathlib import Path
import numpy as np
import divsvc

source, directory = map(Path, sys.argv[1:])
subprocess.run(["mount", "-t", "tmpfs", "tmpfs", directory], check=True)
size = source.stat().st_size
table = {"value": np.random.default_rng(0).random(100_000)}
for free_bytes in (size * 3 // 4, size + 2**13, size + 2**17, size + 2**20, 3 * size):
    for path in directory.iterdir():
        path.unlink()
    subprocess.run(["mount", "-o", f"remount,size={size + free_bytes}", directory], check=True)
    path = Path(shutil.copy(source, directory))
    service = divsvc.open(path)
    service.save_table("numbers", table)
    service.append_ratings({"user_id": [9001], "item_id": [1], "rating": [3]})
    counts = service.sql("SELECT (SELECT count(*) FROM analyst.numbers), count(*) FROM ratings WHERE user_id = 9001")
    print(*counts.iloc[0], len(list(directory.glob("*.divsvc-*"))))
"""


def test_a_write_that_fits_in_place_succeeds_with_any_more_free_space(db, tmp_path):
    (tmp_path / "disk").mkdir()
    with start_in_namespace(WRITE_ON_SMALL_DISKS, db, tmp_path / "disk") as process:
        assert process.stdout.read().splitlines() == ["100000 1 0"] * 5


USE_MOUNTED_FILE = """
import subprocess, sys, time
import divsvc, divsvc.limits

source, target = sys.argv[1:]
subprocess.run(["mount", "--bind", source, target], check=True)
divsvc.limits.BUSY_SECONDS = 0.05
service = divsvc.open(target)

def wait_for_error():
    for _ in range(600):
        service.recommend(1, "home")
        time.sleep(0.05)

for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except divsvc.StorageError as error:
        print("StorageError:", error, flush=True)
"""


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_file_that_is_mounted_on_its_own_works_until_it_is_replaced(svc, db, tmp_path, has_hard_link):
    svc.rerank("personal", "top", name="home")
    target = tmp_path / "in container" / "mounted.duckdb"
    target.parent.mkdir()
    target.touch()
    if has_hard_link:
        (tmp_path / "backup.duckdb").hardlink_to(db)
    with start_in_namespace(USE_MOUNTED_FILE, db, target) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        assert evaluate("service.save_table('notes', {'a': [1]})") == "None"
        assert len(svc.sql("FROM analyst.notes")) == 1
        assert "mount the directory" in evaluate("service.forget_users(1)")
        with divsvc.connect(db):
            assert "mount the directory" in evaluate("service.save_table('blocked', {'a': [1]})")
        assert evaluate("len(service.recommend(1, 'home'))") == "10"

        svc.forget_users(1)
        for expression in (
            "wait_for_error()",
            "service._follower.require_current_mount()",
            "service.unpublish('home')",
            "divsvc.open(target)",
        ):
            answer = evaluate(expression)
            assert "is stale" in answer and "mount the directory" in answer
