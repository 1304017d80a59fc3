"""How many threads divsvc uses. The files of the control groups are simulated."""

import os

import pytest

import divsvc
from divsvc import cpu_quota, threads

V1 = "4:memory:/other\n3:cpu,cpuacct:/docker/abc\n0::/\n"
V2 = "0::/pods/one\n"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/\n", {"cpu.max": "12800000 100000"}, 64),
        (V2, {"pods/one/cpu.max": "50000 100000"}, 1),
        (V2, {"pods/one/cpu.max": "800000 100000", "pods/cpu.max": "125000 50000"}, 3),
        (V1, version_1("cpu", 400000), 4),
        (V1, version_1("cpu", -1) | version_1("cpu/docker/abc", 150000), 2),
        (V1, version_1("cpu", -1), 64),
        ("", {}, 64),
    ],
)
def test_a_cpu_quota_limits_the_threads(membership, files, expected, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    monkeypatch.delenv("DIVSVC_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cpu_quota, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cpu_quota, "HIERARCHY", tmp_path)
    monkeypatch.setattr(threads, "allowed_cores", cpu_quota.allowed_cores.__wrapped__)
    assert threads.cores() == expected


@pytest.mark.parametrize("count", [1, 3])
def test_the_variable_reaches_duckdb(empty, monkeypatch, count):
    monkeypatch.setenv("DIVSVC_THREADS", str(count))
    query = "SELECT current_setting('threads')"
    assert empty.sql(query).iloc[0, 0] == count
    with empty.database.write() as session:
        assert session.value(query) == count


def test_a_variable_that_is_no_number_is_refused(empty, monkeypatch):
    monkeypatch.setenv("DIVSVC_THREADS", "two")
    with pytest.raises(divsvc.OptionError, match="DIVSVC_THREADS"):
        empty.runs()
