"""The JSON of `POST /diversify`. Its options come from the request's own table, and none of them can name a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta

from divsvc import checks
from divsvc.arguments import OnUnknown, Reference
from divsvc.errors import OptionError
from divsvc.methods.keywords import about
from divsvc.methods.registry import DEFAULT_METHOD, METHODS
from divsvc.methods.request import OPTIONS, Options
from divsvc.methods.rules.definitions import Rules
from divsvc.server import limits
from divsvc.values.ids import read_integer

Id = int | str
Values = Annotated[list[int | float | str], Meta(max_length=limits.LISTED_VALUES)]
RuleFields = dict[str, object]
RuleList = Annotated[list[RuleFields], Meta(max_length=limits.RULES)]

_CANDIDATES = "The candidates. Wherever a request has an id, an integer may be given as a string."


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """Those of `svc.diversify` that are not options of the request."""

    item_ids: Annotated[list[Id], Meta(max_length=limits.POOL_SIZE, description=_CANDIDATES)]
    scores: Annotated[list[float], Meta(max_length=limits.POOL_SIZE, description="Their scores; higher is better.")]
    k: Annotated[int, Meta(ge=1, le=limits.K, description="The length of the list.")] = 10
    method: Annotated[str, Meta(extra_json_schema={"enum": list(METHODS)}, description="The method.")] = DEFAULT_METHOD
    diversity: Annotated[float | None, Meta(description="From 0 (score order) to 1. By default, the method's.")] = None
    features: Annotated[str | int, Meta(description="The feature set that says which items are alike.")] = "default"
    user: Annotated[Id | None, Meta(description="Whose ratings and published lists to use.")] = None
    on_unknown: Annotated[OnUnknown, Meta(description="'drop' leaves out unknown candidates, with a note.")] = "error"


@dataclass(slots=True)
class Diversified:
    """One list. `item_ids` are strings if the catalogue's ids are text, or any is past ±(2^53 - 1)."""

    item_ids: Sequence[Id]
    scores: list[float]
    indices: list[int]
    method: str
    diversity: float
    gap: float
    dropped_rules: list[int]
    notes: list[str]


# The options for which Python takes a path, and HTTP has a meaning of its own.
_OWN_FIELDS: dict[str, object] = {
    "rules": Annotated[
        RuleList | RuleFields | None,
        Meta(description='Business rules in order of priority, such as {"at_most": 2, "per": "genre"}.'),
    ],
    "shown": Annotated[
        Annotated[list[Id], Meta(max_length=limits.LISTED_VALUES)] | str | None,
        Meta(description="What was shown before: items, oldest first, or the name of a published list."),
    ],
}


def _is_plain(annotation: object) -> bool:
    """Whether it allows only single numbers and words."""
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_plain, get_args(annotation)))
    return annotation in (int, float, bool, str, NoneType) or get_origin(annotation) is Literal


def _field_type(option: str) -> object:
    if option in _OWN_FIELDS:
        return _OWN_FIELDS[option]
    annotation = Options.__annotations__[option]
    return Annotated[_json_type(annotation), Meta(description=about(option))]


def _json_type(annotation: object) -> object:
    """An option that takes more than plain values or a stored thing's name may read text as a path, so it gets none."""
    if _is_plain(annotation):
        return annotation | None  # type: ignore[operator]
    if annotation == Reference | None:
        return str | int | None
    if annotation == Rules | None:
        return RuleList | RuleFields | None
    return int | float | Values | dict[str, float] | None


Body = msgspec.defstruct(
    "DiversifyRequest",
    [(option, _field_type(option), None) for option in OPTIONS],
    bases=(Arguments,),
)
_decoder: msgspec.json.Decoder[Arguments] = msgspec.json.Decoder(Body)


def read_body(content: bytes) -> tuple[Arguments, dict[str, object]]:
    """The arguments, and the options that were given."""
    try:
        body = _decoder.decode(content)
    except msgspec.ValidationError as error:
        raise OptionError(f"the body is not valid: {error}; /docs lists the fields and their limits") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise OptionError(f"the body must be a JSON object in UTF-8: {error}") from None
    options = {option: value for option in OPTIONS if (value := getattr(body, option)) is not None}
    for name, value in (*options.items(), ("features", body.features), ("method", body.method)):
        if isinstance(value, str):  # caches keep these as keys
            checks.within(f"the length of {name}", len(value), limits.NAME_CHARACTERS)
    rules = options.get("rules", [])
    for number, fields in enumerate(rules if isinstance(rules, list) else [rules], 1):
        _check_rule(f"rule {number}", fields)
    return body, options


def _check_rule(name: str, fields: RuleFields) -> None:
    for key, value in fields.items():
        if isinstance(value, list):
            checks.within(f"{name}: the length of {key}", len(value), limits.LISTED_VALUES)
    excluded = fields.get("exclude", [])
    if isinstance(excluded, str) and read_integer(excluded) is not None:
        fields["exclude"] = [excluded]  # an id as responses give it, which Python would read as a path
    elif excluded != "rated" and not isinstance(excluded, list | int):
        raise OptionError(f"{name}: over HTTP, exclude takes a list of items or 'rated', and no file or table")
    users = fields.get("user")
    if isinstance(users, Mapping):
        raise OptionError(f"{name}: user takes an id or a list of ids")
    if isinstance(users, list) and isinstance(excluded, list):
        checks.within(f"{name}: the number of users times items", len(users) * len(excluded), limits.LISTED_VALUES)
