"""What `diversify` and `diversify_batch` both make of their arguments."""

from collections.abc import Mapping

import numpy as np

from divsvc.errors import OptionError
from divsvc.methods.catalogue import Catalogue, build_catalogue, unit_vectors
from divsvc.methods.registry import METHODS
from divsvc.methods.request import Request
from divsvc.reranking.array_lookup import get_separator
from divsvc.values.arrays import as_features


def catalogue_for(
    request: Request,
    size: int,
    features: object,
    genres: object,
    names: np.ndarray | None = None,
    threads: int | None = None,
    separator: str | Mapping[str, str] | None = None,
) -> Catalogue:
    """With the features and the genres each converted only if the method or the rules read them."""
    reads = METHODS[request.method].reads
    if reads == "features" and features is None:
        raise OptionError(f"{request.method} needs features")
    if reads == "genres" and genres is None and request.attribute is None:
        raise OptionError(f"{request.method} needs genres")
    mark = None if separator is None else get_separator(separator, "genres")
    if reads == "features" or request.reads_features:
        return build_catalogue(size, features, genres if request.reads_attributes else None, names, threads, mark)
    if features is not None:  # unused, but a fault in it is still the caller's to hear of
        unit_vectors(as_features(features, size), threads=threads)
    return build_catalogue(
        size, None, genres if reads == "genres" or request.reads_attributes else None, separator=mark
    )


def has_two_dimensions(given: object) -> bool:
    if isinstance(given, tuple):
        return len(given) > 0 and isinstance(given[0], list | tuple)
    return getattr(given, "ndim", 0) > 1 and not hasattr(given, "columns")
