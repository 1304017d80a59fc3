"""An allocation for pools that are all in memory."""

from divsvc.exposure.allocation import allocate
from divsvc.exposure.groups import Groups
from divsvc.exposure.report import ExposureReport, report_on
from divsvc.exposure.sources import LocalParts, Part
from divsvc.methods.picker import Picks


def pick_across_users(part: Part) -> tuple[Picks, ExposureReport]:
    """The lists of a part that has all the users, under its request's exposure and spread."""
    maker = part.maker
    allocation = allocate(
        maker, LocalParts(part.batch.lists, lambda: [part]), Groups(maker.request, maker.reranker.lookup)
    )
    picks, tally = allocation.decision.lists_of(part)
    return picks, report_on(allocation, tally)
