"""Windows is simulated: a process on this system, without the modules and calls that Windows lacks."""

import json

from tests.support import python

PROGRAM = """
import json, os, signal, sys
import duckdb, numba, pandas, pyarrow, scipy.sparse  # their builds for this system may need what goes below

for module in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[module] = None
for name in (
    "fork register_at_fork sched_getaffinity getuid geteuid chown fchown fchmod copy_file_range posix_fadvise "
    "pread pwrite uname O_CLOEXEC O_NONBLOCK"
).split():
    vars(os).pop(name, None)
del signal.SIGKILL, signal.SIGHUP
os.process_cpu_count = os.cpu_count

import divsvc

for name in divsvc.__all__:
    getattr(divsvc, name)
vectors = [[1, 0], [1, 0], [0, 1]]
items = {"item_id": list("ABC"), "embedding": vectors}
scores = {"user_id": [7, 7, 7], "item_id": list("ABC"), "score": [0.9, 0.8, 0.7]}
found = {
    "array": divsvc.diversify([0.9, 0.8, 0.7], vectors, k=2, method="mmr", diversity=0.9).indices.tolist(),
    "frame": list(divsvc.diversify_frame(scores, items, k=2, method="mmr", diversity=0.9)["item_id"]),
    "errors": [],
}
for call, path in ((divsvc.open, sys.argv[1]), (divsvc.open, ":memory:"), (divsvc.connect, sys.argv[1])):
    try:
        call(path)
    except divsvc.StorageError as error:
        found["errors"].append(str(error))
print(json.dumps(found))
"""


def test_arrays_and_frames_work_and_a_database_points_to_wsl(tmp_path):
    found = json.loads(python(PROGRAM, tmp_path / "a.duckdb").communicate()[0])
    assert found["array"] == [0, 2]
    assert found["frame"] == ["A", "C"]
    assert ["WSL" in error for error in found["errors"]] == [True] * 3
    assert not list(tmp_path.glob("a.duckdb*"))
