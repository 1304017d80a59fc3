"""Every example in the manual runs, each page in a folder of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import duckdb
import nbclient
import nbformat
import pytest

import divsvc
from divsvc import limits
from divsvc.ingest.simulate import simulate
from divsvc.methods.registry import METHODS
from tests.builds import skip_without_build
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.S | re.M)
PAGE_MARKS = {"spark": pytest.mark.spark, "own-recommender": skip_without_build("implicit")}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where `ml-latest-small` is a folder, real if there is a copy, and `divsvc` is this one."""
    if real := os.environ.get("DIVSVC_MOVIELENS"):
        (tmp_path / "ml-latest-small").symlink_to(Path(real).resolve())
    else:
        simulate(tmp_path / "ml-latest-small")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    with patch.dict(METHODS):  # a page may register a method
        yield tmp_path


def with_examples():
    for page in PAGES:
        if BLOCK.search(page.read_text()):
            yield pytest.param(page, id=page.name, marks=PAGE_MARKS.get(page.stem, ()))


@pytest.mark.parametrize("page", list(with_examples()))
def test_a_pages_examples_run_in_order(page, folder):
    names = {}
    for file, language, code in BLOCK.findall(page.read_text()):
        if file.endswith((".py", ".toml")):
            (folder / file).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            done = subprocess.run(["bash", "-ex"], input=code, text=True, capture_output=True)
            assert done.returncode == 0, done.stderr
        elif language == "sql":
            with duckdb.connect("db/divsvc.duckdb", read_only=True) as connection:
                assert connection.sql(code).fetchall(), code
        else:
            assert language in ("bash", "csv")  # installing and make, which .ci/run does itself; or sample data


@pytest.mark.parametrize("path", sorted((ROOT / "docs" / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
@pytest.mark.parametrize("source", [None, "ml-latest-small"])
def test_a_notebook_runs_and_shows_tables_and_figures(path, source, folder):
    notebook = nbformat.read(path, 4)
    (switch,) = [cell for cell in notebook.cells if "SOURCE = None" in cell.source]
    switch.source = switch.source.replace("SOURCE = None", f"SOURCE = {source!r}")
    nbclient.NotebookClient(notebook, timeout=900).execute()
    shown = {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}
    assert {"text/html", "image/svg+xml"} <= shown


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "db" / "README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_links_to_every_page():
    manual = (ROOT / "README.md").read_text().split("## Manual")[1]
    linked = set(re.findall(r"\(docs/([\w-]+\.md)\)", manual))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}


@pytest.mark.skipif("DIVSVC_MOVIELENS" not in os.environ, reason="DIVSVC_MOVIELENS does not name ml-latest-small")
def test_the_readmes_lists_are_the_real_ones(folder):
    svc = divsvc.open()
    svc.load("ml-latest-small")
    svc.build_pool("personal", scorer="svd")
    plain = svc.show(svc.rerank("personal", "top"), user=482)["title"]
    reranked = svc.show(svc.rerank("personal"), user=482)["title"]

    rows = re.findall(r"^\| \d+ \| (.+) \| (.+) \|$", (ROOT / "README.md").read_text(), re.M)
    stated = [row[0] for row in rows] + [row[1] for row in rows]
    for short_title, title in zip(stated, [*plain, *reranked], strict=True):
        assert short_title.strip("*").removeprefix("The ") in title


def test_the_stated_defaults_and_limits_are_the_real_ones():
    rows = re.findall(r"\| `(\w+)`[^|]*\| (features|genres) \| ([\d.]+) \|", (ROOT / "docs/methods.md").read_text())
    stated = {name: (reads, float(diversity)) for name, reads, diversity in rows}
    assert stated == {name: (method.reads, method.diversity) for name, method in METHODS.items() if name != "top"}
    section = (ROOT / "docs/guarantees.md").read_text().split("## Limits")[1]
    assert [int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+)(?: GiB)? \|", section)] == [
        *(limits.POOL_SIZE, limits.FACILITY_POOL_SIZE, limits.K, limits.DIMENSIONS, limits.LABELS),
        *(limits.UNPACKED_BYTES / 2**30, limits.SOLVER_WORK, limits.SOLVER_VARIABLES),
    ]
