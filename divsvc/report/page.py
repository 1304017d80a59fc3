"""The report: one HTML file with no scripts and nothing to fetch."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import jinja2

import divsvc
from divsvc.checks import counted
from divsvc.errors import printable
from divsvc.metrics.registry import title
from divsvc.report import figures
from divsvc.report.findings import Answer, NearDuplicates, find_change, relative_change


@dataclass(frozen=True)
class Report:
    """All that the page shows."""

    pool: str
    created_at: datetime
    origins: Mapping[str, str]  # the data, the split, the ranker and so on, each in a phrase
    call: str  # Python that makes the chosen lists
    is_on_split: bool
    metric: str
    answer: Answer
    curves: figures.Curves
    variance_spectrum: list[float]  # of the feature set
    blocks: Mapping[str, int]


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("divsvc.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["metric"] = title
    environment.filters["printable"] = printable
    second_metric = "ilmd" if report.metric == "ild" else "ild"
    return environment.get_template("report.html.jinja").render(
        report=report,
        answer=report.answer,
        opening=opening(report.answer),
        changes={change["metric"]: change for change in report.answer["changes"]},
        second_metric=second_metric,
        images=_images(report, second_metric),
        version=divsvc.__version__,
    )


def opening(answer: Answer) -> str:
    """How many lists had near-duplicates before and after, and what that cost; or else the headline."""
    counts = answer["near_duplicates"]
    if counts is None:
        return f"{answer['headline']}."
    sentences = [answer["caution"]] if answer["caution"] else []
    if not answer["fits"]:
        before = f"Near-duplicates are in {counts['plain']:,} of {counted(counts['lists'], 'plain list')}"
        return " ".join([*sentences, f"{before}, and no setting is shown to do better within the budget."])

    score = find_change(answer["changes"], "score_kept")
    cost = f", at a cost of {1 - score['chosen'] / score['plain']:.1%} of the ranker's score" if score else ""
    sentences.append(f"{_before_and_after(counts)}{cost}.")
    accuracy = find_change(answer["changes"], "ndcg")
    if accuracy and accuracy["plain"] > 0:
        sentences.append(f"Accuracy on held-out ratings (nDCG) changes by {relative_change(accuracy)}.")
    return " ".join(sentences)


def _before_and_after(counts: NearDuplicates) -> str:
    lists = counted(counts["lists"], "list")
    return f"Of {lists}, {counts['plain']:,} had near-duplicates before reranking and {counts['chosen']:,} after"


def _images(report: Report, second_metric: str) -> dict[str, str]:
    """The figures that there is something to draw for, as addresses that hold their data."""
    answer = report.answer
    method = str(answer["settings"]["method"])
    charts = {
        "trade_off": figures.trade_off(report.curves, report.metric, figures.NARROW),
        "exposure": figures.exposure(answer["exposure"], method, figures.NARROW),
    }
    if report.curves.points[second_metric].notna().any():
        charts["second_trade_off"] = figures.trade_off(report.curves, second_metric, figures.NARROW)
    if answer["genre_shares"]["genre"]:
        charts["genres"] = figures.genre_shares(answer["genre_shares"], method, figures.NARROW)
    if report.variance_spectrum:
        charts["variance"] = figures.variance(report.variance_spectrum, report.blocks, figures.NARROW)
    return {
        name: f"data:image/svg+xml;base64,{base64.b64encode(chart.svg().encode()).decode()}"
        for name, chart in charts.items()
    }
