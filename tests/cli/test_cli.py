import io
import json
import os
import shlex
import shutil
import subprocess
import sys

import duckdb
import pandas as pd
import pytest

from tests.support import ROOT, cli, without_roots_powers


def test_the_demo_runs_twice_in_a_database_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("DIVSVC_DB", str(tmp_path / "mine.duckdb"))
    for _ in range(2):
        printed = cli("demo", cwd=tmp_path).stdout
    assert "simulated" in printed and "already loaded" in printed and not (tmp_path / "mine.duckdb").exists()
    suggestion, report = (line.split(":", 1)[1].strip() for line in printed.splitlines()[-2:])
    assert "popular-topic" in cli(*shlex.split(suggestion)[1:], cwd=tmp_path).stdout
    assert "simulated" in (tmp_path / report).read_text()
    with duckdb.connect(tmp_path / "db" / "demo.duckdb", read_only=True) as plain:
        assert plain.sql("SELECT count(*), min(version) FROM current_results").fetchall()[0] == (30, 2)
    metrics = pd.read_csv(io.StringIO(cli("compare", "--format", "csv", "--db", "db/demo.duckdb", cwd=tmp_path).stdout))
    ild = metrics.groupby("method")["ild"].first()
    assert (ild.drop("top") > ild["top"]).all()


def test_the_demo_on_real_data(tmp_path, movielens):
    assert "Shawshank" in cli("demo", movielens, cwd=tmp_path).stdout


def test_a_teams_own_data_from_start_to_end(tmp_path, monkeypatch):
    monkeypatch.setenv("DIVSVC_DB", "shop.duckdb")

    def run(line):
        return cli(*shlex.split(line), cwd=tmp_path).stdout

    pd.DataFrame({"code": [f"{n:03}" for n in range(12)], "labels": list("abc") * 4, "brand": list("xy") * 6}).to_csv(
        tmp_path / "items.csv"
    )
    pairs = pd.DataFrame([(f"u{u}", f"{n:03}", n) for u in range(5) for n in range(12)], columns=["user", "item", "p"])
    pairs.to_csv(tmp_path / "scores.csv")
    pairs.iloc[::2, :2].to_csv(tmp_path / "seen.csv")
    (tmp_path / "rules.toml").write_text('[[rule]]\nat_most = 1\nper = "brand"\n')
    run("load-items items.csv --columns item_id=code")
    run("load-ratings seen.csv")
    run("split s --by random")
    assert "genres 3, taste 1" in run("features f --weights genres=2 --components taste=1")
    assert "55 candidates" in run("pool mine --from scores.csv --columns score=p --exclude 011 --split s")
    run("pool theirs --per-user --split s")
    assert "not published" in run("rerank --pool mine --method top -k 2 --name home --features f")
    run(
        "rerank --pool mine --method xquad --target a=1,b=2 -k 2 --diversity 0 --name home "
        "--rules rules.toml --users u1,u2"
    )
    run("publish home --version 1")
    assert [row["item_key"] for row in json.loads(run("show home --user u1 --format json"))] == ["010", "009"]
    assert len(json.loads(run("runs --format json"))) == 2 and "went" in run("diff home:1 home:2 --user u0")
    assert "010" in run("explain home --user u1") and "ndcg" in run("evaluate home:1 home:2")
    assert "ILMD" in run("tune --pool mine --methods mmr --diversities 0.5 --loss score_kept -k 3")
    run("report")
    run("export home out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 10 and (tmp_path / "report.html").exists()
    assert "Removed 1 run" in run("prune --keep 0")


@pytest.mark.parametrize(
    "line",
    [
        "rerank --diversity 1.5",
        "rerank --score-scale big",
        "show nothing",
        "sql 'FROM nowhere'",
        "features --weights year",
        "pool p --from none.csv",
    ],
)
def test_an_error_is_one_line(db, line):
    done = cli(*shlex.split(line), "--db", db, check=False)
    assert done.returncode == 1 and done.stdout == "" and len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "line", ["--help", "runs", "show a", "diff a", "sql 'FROM items'", "export a out.csv", "explain a"]
)
def test_reading_imports_nothing_heavy(db, svc, tmp_path, line):
    svc.rerank(name="a")
    svc.rerank(name="a")
    done = cli(
        *shlex.split(line), cwd=tmp_path, env={**os.environ, "DIVSVC_DB": str(db), "PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {row.split("|")[-1].strip().split(".")[0] for row in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numba", "sklearn", "ortools", "alembic", "sqlalchemy", "matplotlib"}


@pytest.mark.skipif(sys.platform != "linux", reason="drops a Linux capability")
def test_a_read_only_install_compiles_only_what_is_used_and_only_once(tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "divsvc", site / "divsvc", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [site, *(path for path in site.rglob("*") if path.is_dir())]:
        folder.chmod(0o555)

    def notices(home, expression="divsvc.diversify([1, 2], method='top').indices"):
        environment = {"PYTHONPATH": str(site), "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
        code = f"import divsvc, numpy; from divsvc.methods.kernel import vectors; print(divsvc.__file__, {expression})"
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=environment,
            cwd=site,
            capture_output=True,
            text=True,
            preexec_fn=without_roots_powers,
        )
        assert done.stdout == f"{site}/divsvc/__init__.py [1 0]\n", done.stderr
        return done.stderr.splitlines()

    assert notices(tmp_path) == ["divsvc: compiling the top kernel (once per install)"]
    assert notices(tmp_path) == []
    small_kernel = "vectors.to_units(numpy.array([[1.0], [0.0]]))[1].astype(int)"
    assert "NUMBA_CACHE_DIR" in notices(site, small_kernel)[0]


@pytest.mark.parametrize(
    "line", ["arms a=1,b=1,a=8 --pool personal", "features f --weights year=1,year=0", "rerank --target War=1,War=2"]
)
def test_a_name_with_two_values_is_refused(db, line):
    assert "twice" in cli(*line.split(), "--db", db, check=False).stderr
