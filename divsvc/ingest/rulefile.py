"""Rules and limits on exposure from JSON text, a JSON file, or a TOML file of `[[rule]]` or `[[exposure]]` tables."""

import json
import os
import tomllib
from collections.abc import Sequence

from divsvc.arguments import PathLike
from divsvc.errors import DataError
from divsvc.ingest.files import File, existing

LONGEST_FILE = 2**24  # characters


def read_rules(given: PathLike) -> list[object]:
    """The rules as mappings. A file of exclusions is looked for beside the rule file, if there is one."""
    rules = _read_mappings("rules", given, ["rule", "rules"])
    if _is_json_text(given):
        return rules
    for rule in rules:
        if isinstance(rule, dict) and "user" not in rule:
            excluded = rule.get("exclude")
            if isinstance(excluded, str) and excluded != "rated":
                rule["exclude"] = existing(given).parent / excluded
    return rules


def read_limits(given: PathLike) -> list[object]:
    """The limits on exposure as mappings."""
    return _read_mappings("exposure", given, ["exposure"])


def _is_json_text(given: PathLike) -> bool:
    if not isinstance(given, str) or not given.lstrip().startswith(("[", "{")):
        return False
    return not os.path.isfile(given)  # noqa: PTH113 - Path fails on long text


def _read_mappings(option: str, given: PathLike, keys: Sequence[str]) -> list[object]:
    """They stand under one of `keys` or, in JSON, by themselves."""
    if _is_json_text(given):
        content = str(given)
        source = f"{option} {content:.200}"
        is_json = True
    else:
        file = File(existing(given))
        with file.text(file.encoding()) as text:
            content = text.read(LONGEST_FILE)
        source = str(file)
        is_json = file.path.suffix.lower() == ".json"
    try:
        parsed = json.loads(content) if is_json else tomllib.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{source} is not valid {'JSON' if is_json else 'TOML'}: {error}") from None
    if isinstance(parsed, dict) and len(parsed) == 1 and next(iter(parsed)) in keys:
        (parsed,) = parsed.values()
    elif not is_json:
        raise DataError(f"{source} must hold [[{keys[0]}]] tables and nothing else; it has {list(parsed)}")
    return parsed if isinstance(parsed, list) else [parsed]
