"""Skipping the tests whose library has no build for this Python. pyproject.toml leaves those libraries out there."""

import sys
from importlib.util import find_spec

import pytest

PYTHON_LACKS_BUILDS = sys.version_info >= (3, 15)


def skip_without_build(module_name):
    """A mark that skips on Python 3.15 if `module_name` is not installed. On 3.14 the test fails instead."""
    is_missing = PYTHON_LACKS_BUILDS and find_spec(module_name) is None
    return pytest.mark.skipif(is_missing, reason=f"{module_name} has no build for Python 3.15")
