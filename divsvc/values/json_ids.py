"""Which integers JSON carries exactly. JavaScript and jq read each number as a double, so larger ids go out as text."""

MAX_SAFE_INTEGER = 2**53 - 1  # RFC 7493; 2**53 + 1 is read as 2**53


def has_unsafe_integer(value: object) -> bool:
    """Whether it is such an integer, or a list or mapping that holds one."""
    if isinstance(value, int):
        return abs(value) > MAX_SAFE_INTEGER
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list | tuple) and any(map(has_unsafe_integer, value))
