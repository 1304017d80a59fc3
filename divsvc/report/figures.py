"""The figures of the report and of notebooks."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from rich.cells import cell_len

from divsvc.metrics.registry import title
from divsvc.report.findings import Exposure, GenreShares

if TYPE_CHECKING:
    import pandas as pd

GREY = "#7b818a"
PALE = "#c5c9cf"
BLUE = "#1f63b5"
RIVAL_STYLES = (("#d55e00", "s"), ("#009e73", "^"))  # colours that the colour-blind tell apart, and markers
MOST_GENRES = 20
LONGEST_LABEL = 24

# Widths in inches. Text in a narrow figure can still be read when it is scaled to a phone's screen.
WIDE = 7.5
NARROW = 4.6


class Chart(Figure):
    """A figure that shows in a notebook without pyplot."""

    def svg(self) -> str:
        out = io.StringIO()
        # Text stays text, drawn by the reader's browser, which has the glyphs that matplotlib's font lacks.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "divsvc"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            self.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return out.getvalue()

    _repr_svg_ = svg


@dataclass(frozen=True)
class Curves:
    """A tuning's points on the part that it chose on, with what to bring out."""

    points: "pd.DataFrame"  # the plain list first, then each method's in order of the swept setting
    loss: str
    max_loss: float
    leaders: Sequence[str]  # the chosen method, then its rivals from the nearest
    chosen: "pd.DataFrame"  # the chosen setting's row of `points`


def trade_off(curves: Curves, metric: str, width: float = WIDE) -> Chart:
    """Each method's path away from the plain list as its diversity rises."""
    plain = curves.points.iloc[0]
    loss = curves.loss if plain[curves.loss] > 0 else "score_kept"  # no share of an accuracy of 0 can be lost
    points = curves.points.assign(lost=1 - curves.points[loss] / plain[loss], value=curves.points[metric].astype(float))
    on_part = " (validation part)" if points["part"].notna().any() and loss != "score_kept" else ""
    axes = _new_axes(f"loss in {title(loss)}{on_part}", title(metric), width, height=4.2)

    lines = {}
    for method, own in points.iloc[1:].groupby("method", sort=False):
        lost = [0, *own["lost"]]
        values = [points["value"].iloc[0], *own["value"]]
        (lines[method],) = axes.plot(lost, values, label=method, color=PALE, linewidth=1)
    legend = _bring_out(lines, curves.leaders)

    legend.append(axes.axvline(curves.max_loss, color=GREY, linestyle=":", label="budget"))
    chosen = points.loc[curves.chosen.index]
    ring = axes.scatter(chosen["lost"], chosen["value"], s=170, facecolor="none", edgecolor="black", zorder=5)
    ring.set_label("chosen")
    legend.append(ring)

    _zoom_to_budget(axes, points, max(4 * curves.max_loss, 0.08, *(1.2 * chosen["lost"])))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(handles=legend, loc="best", fontsize="small", edgecolor="none")
    return _chart(axes)


def _bring_out(lines: Mapping[str, Line2D], leaders: Sequence[str]) -> list[Artist]:
    """Colour the first methods' lines, and return the legend's entries."""
    in_order = [lines[method] for method in dict.fromkeys([*leaders, *lines])]
    styles = [(BLUE, "o"), *RIVAL_STYLES]
    for place, (line, (colour, marker)) in enumerate(zip(in_order, styles, strict=False)):
        is_first = place == 0
        line.set(color=colour, marker=marker, markersize=4, linewidth=2.4 if is_first else 1.4, zorder=3 + is_first)
    legend: list[Artist] = [*in_order[: len(styles)]]
    if len(in_order) > len(styles):
        legend.append(Line2D([], [], color=PALE, label="other methods"))
    return legend


def _zoom_to_budget(axes: Axes, points: "pd.DataFrame", largest_loss: float) -> None:
    near = points[points["lost"] <= largest_loss]
    span = near["value"].max() - near["value"].min()
    if len(near) > 2 and span > 0 and len(near) < len(points):
        axes.set_ylim(near["value"].min() - 0.05 * span, near["value"].max() + 0.08 * span)
        axes.set_xlim(near["lost"].min() - 0.03 * largest_loss, largest_loss)


def genre_shares(shares: GenreShares, method: str, width: float = WIDE) -> Chart:
    """The commonest genres' shares of the plain and of the chosen lists."""
    plain = np.array(shares["plain"])
    chosen = np.array(shares["chosen"])
    order = np.argsort(-np.maximum(plain, chosen), kind="stable")[:MOST_GENRES]
    labels = [_short_label(shares["genre"][genre]) for genre in order]
    margin = min(0.3 + 0.09 * max(map(cell_len, labels), default=0), 0.6 * width)
    axes = _new_axes("share of all lists' items", "", width, height=1.2 + 0.22 * len(order), left=margin)
    places = np.arange(len(order))
    axes.barh(places - 0.2, plain[order], 0.4, color=GREY, label="plain list")
    axes.barh(places + 0.2, chosen[order], 0.4, color=BLUE, label=method)
    axes.set_yticks(places, labels, parse_math=False)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return _chart(axes)


def _short_label(genre: str) -> str:
    text = "".join(filter(str.isprintable, genre))
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…"


def exposure(curve: Exposure, method: str, width: float = WIDE) -> Chart:
    """How much of all lists the most shown items fill."""
    axes = _new_axes("the most shown items", "share of all places that they fill", width, height=3.2)
    axes.semilogx(curve["items"], curve["plain"], color=GREY, linewidth=4, alpha=0.5, label="plain list")
    axes.semilogx(curve["items"], curve["chosen"], color=BLUE, label=method)
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return _chart(axes)


def variance(spectrum: Sequence[float], blocks: Mapping[str, int], width: float = WIDE) -> Chart:
    """The cumulative explained variance, from a feature set's `variance_spectrum` and `blocks`."""
    running = np.cumsum([0, *spectrum])
    kept = min(blocks.get("tags") or blocks.get("embedding", 0), len(spectrum))
    axes = _new_axes("components", "cumulative explained variance", width, height=3.2)
    axes.plot(running, color=BLUE)
    if kept:
        axes.scatter(kept, running[kept], color="black", zorder=5)
        axes.text(0.97, 0.06, f"{kept} kept: {running[kept]:.0%}", transform=axes.transAxes, ha="right")
    else:
        axes.set_title("This feature set has no decomposed block")
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _chart(axes)


def _new_axes(x_label: str, y_label: str, width: float, height: float, left: float = 0.8) -> Axes:
    """Sizes are in inches. The margins are fixed, as an automatic layout would draw each figure twice."""
    right = 0.25
    bottom = 0.55
    top = 0.3
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    axes = Chart(figsize=(width, height)).add_axes(box, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceef0")
    axes.set_axisbelow(True)
    return axes


def _chart(axes: Axes) -> Chart:
    return cast(Chart, axes.figure)
