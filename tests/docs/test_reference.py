"""The public surface is typed and explained, and the reference page says what the docstrings say."""

import inspect
import re
from dataclasses import fields

import pytest

import divsvc
from divsvc.methods.request import OPTIONS, Options, Request
from tests.docs import reference
from tests.support import ROOT


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run `make reference`"


@pytest.mark.parametrize("name", reference.public_calls())
def test_a_public_call_has_types_and_explains_each_argument_and_its_result(name):
    call = reference.public_calls()[name]
    _, sections = reference.parse(call)
    explained = [entry.partition(": ")[0].lstrip("*") for entry in sections.get("Args", ())]
    assert sorted(explained) == sorted(parameter.name for parameter in reference.parameters(call))
    assert all(parameter.annotation is not parameter.empty for parameter in reference.parameters(call))
    assert ("Returns" in sections) == (inspect.signature(call).return_annotation is not None)


def test_every_public_name_can_be_imported():
    assert set(divsvc._MODULES) <= set(divsvc.__all__)
    assert all(getattr(divsvc, name) is not None for name in divsvc.__all__)


def test_the_keywords_that_editors_see_are_the_requests_options():
    assert list(Options.__annotations__) == list(OPTIONS) == [field.name for field in fields(Request)][3:]


def test_any_stands_only_for_what_a_query_gives():
    users = [path.name for path in (ROOT / "divsvc").rglob("*.py") if re.search(r"import .*\bAny\b", path.read_text())]
    assert users == ["session.py"]
