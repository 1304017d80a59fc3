"""The functions and casts that an expression may use, each with an upper bound on the size of its result.

A function is allowed only by having a bound here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from divsvc.errors import OptionError

SCALAR_CHARACTERS = 72  # the longest text of a number, a time or an interval
ELEMENT_BYTES = 16  # what DuckDB stores for a value, beside its characters
STRFTIME_GROWTH = 16  # `%c` has 2 characters, and gives up to 32
NORMALIZATION_GROWTH = 3  # Unicode's bound for NFC


@dataclass(frozen=True)
class Size:
    """An upper bound on one value. For a list, `characters` is the total of its elements."""

    characters: float = 0
    element_count: float = 1
    is_list: bool = False
    has_scalars: bool = False  # whether it is, or holds, anything but text

    @property
    def length(self) -> float:
        return self.characters + self.element_count

    @property
    def byte_count(self) -> float:
        return self.characters + ELEMENT_BYTES * self.element_count

    @property
    def element_characters(self) -> float:
        """The characters that it has once each element is text."""
        return self.characters + self.has_scalars * SCALAR_CHARACTERS * self.element_count

    def to_text(self) -> Size:
        if self.is_list:  # each character may be escaped, and each element is quoted and separated
            return Size(2 * self.element_characters + 6 * self.element_count + 2)
        return Size(self.element_characters)

    def to_list(self) -> Size:
        return self if self.is_list else replace(self, element_count=self.characters + 1, is_list=True)


SCALAR = Size(has_scalars=True)

type Bound = Callable[[Sequence[Size]], Size]


def bound_scalar(arguments: Sequence[Size]) -> Size:
    return SCALAR


def bound_choice(arguments: Sequence[Size]) -> Size:
    """The result is one of the arguments, or a part of one."""
    return _combine(arguments, max)


def bound_list(elements: Sequence[Size]) -> Size:
    if any(element.is_list for element in elements):
        raise OptionError("a list of lists is not allowed")
    characters = sum(element.characters for element in elements)
    return Size(characters, len(elements), True, any(element.has_scalars for element in elements))


def bound_first(arguments: Sequence[Size]) -> Size:
    """The result is the first argument, or a part of it."""
    return arguments[0]


def bound_element(arguments: Sequence[Size]) -> Size:
    return replace(arguments[0], element_count=1, is_list=False)


def bound_cast(value: Size, type_name: str, is_list: bool) -> Size:
    """`type_name` is that of the elements if `is_list`."""
    if type_name not in TEXT_TYPES:
        return Size(0, value.to_list().element_count, True, True) if is_list else SCALAR
    return Size(value.element_characters, value.to_list().element_count, True) if is_list else value.to_text()


def _combine(arguments: Sequence[Size], aggregate: Callable[[list[float]], float]) -> Size:
    is_list = any(argument.is_list for argument in arguments)
    values = [argument.to_list() for argument in arguments] if is_list else arguments  # DuckDB casts a text constant
    return Size(
        characters=aggregate([value.characters for value in values]),
        element_count=aggregate([value.element_count for value in values]) if is_list else 1,
        is_list=is_list,
        has_scalars=any(value.has_scalars for value in values),
    )


def _bound_concatenation(arguments: Sequence[Size]) -> Size:
    if any(argument.is_list for argument in arguments):
        return _combine(arguments, sum)
    return Size(sum(argument.element_characters for argument in arguments))


def _bound_addition(arguments: Sequence[Size]) -> Size:
    return _combine(arguments, sum) if any(argument.is_list for argument in arguments) else SCALAR


def _bound_text(arguments: Sequence[Size], growth: int = 1) -> Size:
    return Size(growth * arguments[0].to_text().characters)


def _bound_split(arguments: Sequence[Size]) -> Size:
    return arguments[0].to_text().to_list()


def _bound_strftime(arguments: Sequence[Size]) -> Size:
    return Size(STRFTIME_GROWTH * max(argument.characters for argument in arguments))  # the format may come first


def _bound_calendar_name(arguments: Sequence[Size]) -> Size:
    return Size(len("September"))


def _reject_lists(bound: Bound, arguments: Sequence[Size]) -> Size:
    """For a function that gives a struct when an argument is a list."""
    if any(argument.is_list for argument in arguments):
        raise OptionError("regexp_extract and date_part take no list; extract one part in each call")
    return bound(arguments)


PREDICATES = frozenset(
    """
    ~~ !~~ ~~* !~~* ~~~ ^@ && @> <@ array_contains array_has array_has_all array_has_any contains ends_with
    ilike_escape isfinite isinf isnan like_escape list_contains list_has list_has_all list_has_any not_ilike_escape
    not_like_escape prefix regexp_full_match regexp_matches starts_with suffix
    """.split()  # noqa: SIM905
)
_SCALAR_FUNCTIONS = """
    - * / // % ** ^ & | ~ << >> @ abs cbrt ceil ceiling exp floor ln log log10 log2 mod pi pow power round round_even
    sign sqrt trunc sin cos tan asin acos atan atan2 tanh radians degrees xor
    ascii char_length character_length instr len length position strlen strpos
    century date date_diff date_sub date_trunc datediff datesub datetrunc day dayofmonth dayofweek dayofyear
    days_in_month decade epoch epoch_ms hour isodow isoyear last_day make_date make_timestamp minute month quarter
    second strptime to_days to_hours to_minutes to_months to_quarters to_seconds to_weeks to_years try_strptime week
    weekday weekofyear year
    array_length list_avg list_bool_and list_bool_or list_count list_position list_sum list_unique
"""
_TEXT_FUNCTIONS = "lcase left lower ltrim replace reverse right rtrim split_part substr substring trim ucase upper"
_BOUNDS: dict[str, Bound] = {
    " ".join(PREDICATES): bound_scalar,
    _SCALAR_FUNCTIONS: bound_scalar,
    _TEXT_FUNCTIONS: _bound_text,  # `replace` is limited to one character, and a change of case keeps their number
    "nfc_normalize strip_accents": partial(_bound_text, growth=NORMALIZATION_GROWTH),
    "regexp_extract": partial(_reject_lists, _bound_text),
    "date_part datepart": partial(_reject_lists, bound_scalar),
    "+ date_add": _bound_addition,
    "|| concat": _bound_concatenation,
    "split str_split string_split": _bound_split,
    "strftime": _bound_strftime,
    "dayname monthname": _bound_calendar_name,
    "coalesce greatest if ifnull least list_intersect nullif": bound_choice,
    "list_distinct list_filter list_slice list_sort": bound_first,
    "list_any_value list_extract list_first list_last list_max list_min": bound_element,
    "list_transform": lambda arguments: arguments[-1],  # the lambda's results
    "list_value": bound_list,
}
FUNCTION_BOUNDS = {name: bound for names, bound in _BOUNDS.items() for name in names.split()}

TEXT_TYPES = frozenset(("varchar", "text", "string", "char", "bpchar", "nvarchar"))
_SCALAR_TYPES = """
    bool boolean logical tinyint smallint integer bigint hugeint utinyint usmallint uinteger ubigint uhugeint int int1
    int2 int4 int8 int16 int32 int64 int128 uint8 uint16 uint32 uint64 uint128 short long signed float float4 float8
    real double dec decimal numeric date time timetz time_ns datetime timestamp timestamptz timestamp_s timestamp_ms
    timestamp_us timestamp_ns interval uuid
"""
TYPES = TEXT_TYPES | {*_SCALAR_TYPES.split(), "time with time zone", "timestamp with time zone"}
