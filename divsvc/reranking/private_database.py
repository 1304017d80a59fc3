"""Evaluating a rule's expression in a DuckDB of its own, which holds the items' columns and can reach nothing else."""

import math

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError, LimitError, OptionError
from divsvc.methods.lookup import Lookup
from divsvc.methods.rules.deadline import get_remaining_seconds, time_limit
from divsvc.methods.rules.expressions import TODAY, Expression
from divsvc.methods.rules.parsing import LARGEST_BOOST
from divsvc.reranking.expression_cost import compute_batch_size
from divsvc.reranking.expression_syntax import check_syntax, refuse_clock
from divsvc.reranking.expression_types import check_comparisons, describe_type_error
from divsvc.reranking.id_parameters import convert_id_parameters
from divsvc.values.ids import as_list

SECONDS = 10.0
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "512MB",
    "temp_directory": "",
    "threads": 1,
}


def matches(condition: Expression, lookup: Lookup) -> np.ndarray:
    values = _evaluate(condition, "BOOLEAN", lookup, np.arange(len(lookup.items)))
    return values.fill_null(False).to_numpy()


def amounts(amount: Expression, lookup: Lookup, is_chosen: np.ndarray) -> np.ndarray:
    """It is evaluated for the chosen items alone, so that `where` can keep it from those that it would fail on."""
    rows = np.flatnonzero(is_chosen)
    values = np.zeros(len(is_chosen))
    values[rows] = _evaluate(amount, "DOUBLE", lookup, rows).fill_null(0.0).to_numpy()
    is_bad = ~(np.abs(values) <= LARGEST_BOOST)
    if is_bad.any():
        first = np.flatnonzero(is_bad)[:1]
        (item,) = lookup.items.own_ids(first).tolist()
        raise DataError(
            f"the boost {amount.text!r:.200} is {values[first].item():g} for item {item!r}; "
            f"keep it within {LARGEST_BOOST:g} of 0, or leave such items out with `where`"
        )
    return values


def close_value(condition: Expression, lookup: Lookup) -> str | None:
    """A value of a column that the condition names, from which one of its texts differs only in case."""
    names = check_syntax(condition.text)
    given = [value for parameter in condition.parameters.values() for value in as_list(parameter)]
    texts = {text for text in [*names.constants, *given] if isinstance(text, str)}
    lowered = pc.utf8_lower(pa.array(texts, pa.string()))
    for column in _table(condition, names.columns, lookup, np.arange(len(lookup.items))).columns:
        values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            alike = pc.unique(values.filter(pc.is_in(pc.utf8_lower(values), lowered))).to_pylist()
            spelt_right = {value.lower() for value in alike if value in texts}
            for value in alike:
                if value.lower() not in spelt_right:
                    return value
    return None


def _evaluate(expression: Expression, sql_type: str, lookup: Lookup, rows: np.ndarray) -> pa.ChunkedArray:
    subject = f"the expression {expression.text!r:.200}"
    try:
        names = check_syntax(expression.text)
        missing = sorted(names.parameters - expression.parameters.keys())
        if missing:
            raise OptionError(f"${missing[0]} has no value; give it under its name in the rule's `parameters`")
        items = _table(expression, names.columns, lookup, rows)
        parameters = {name: expression.parameters[name] for name in names.parameters}
        batch_size = compute_batch_size(names.tree, items, parameters)
        parameters = convert_id_parameters(names.tree, items, parameters)
        check_comparisons(names.tree, items, parameters, lookup)
        query = f'SELECT "#", CAST((\n{expression.text}\n) AS {sql_type}) AS value FROM items'
        result = _run_in_batches(query, parameters, items, batch_size)
    except duckdb.InterruptException:
        raise LimitError(
            f"{subject} did not finish within {SECONDS:g} s, or the request's time limit; simplify it, or give fewer"
        ) from None
    except duckdb.OutOfMemoryException:
        raise LimitError(f"{subject} needs more than {_CONFIG['memory_limit']} of memory; simplify it") from None
    except (duckdb.BinderException, duckdb.ConversionException) as error:
        raise OptionError(f"{subject} can't be used: {describe_type_error(error, items, lookup)}") from None
    except (duckdb.Error, OptionError, UnicodeError, OverflowError) as error:
        raise OptionError(f"{subject} can't be used: {str(error).splitlines()[0]}") from None
    is_in_order = np.array_equal(result["#"].to_numpy(), rows)  # ANY is a join, which may change the order
    return result["value"] if is_in_order else result.sort_by("#")["value"]


def _run_in_batches(query: str, parameters: dict[str, object], items: pa.Table, batch_size: int) -> pa.Table:
    """DuckDB checks its timeout only once in many vectors, so a costly expression gets a query for each batch."""
    results = []
    with time_limit(SECONDS), duckdb.connect(config=_CONFIG) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        database.execute("SET allowed_configs = ['max_execution_time']; SET lock_configuration = true")
        for offset in range(0, max(len(items), 1), batch_size):
            milliseconds = math.ceil(1000 * get_remaining_seconds())
            if milliseconds <= 0:
                raise duckdb.InterruptException
            database.execute(f"SET max_execution_time = {milliseconds}")
            database.register("items", items.slice(offset, batch_size))
            results.append(database.sql(query, params=parameters).to_arrow_table())
    return pa.concat_tables(results)


def _table(expression: Expression, used: set[str], lookup: Lookup, rows: np.ndarray) -> pa.Table:
    """The columns that it names, in any case of letters, beside each item's catalogue row as `#`."""
    columns = {"#": pa.array(rows)}
    known = lookup.column_names()
    for name in sorted(used):
        if name.lower() == TODAY:
            columns[TODAY] = pa.repeat(expression.today, len(rows))
            continue
        own = name if name in known else next((other for other in known if other.lower() == name.lower()), None)
        if own is None:
            refuse_clock(name)
            raise OptionError(
                f"items have no column {name!r} (text goes in single quotes); {checks.suggestion(name, known)}"
            )
        column = lookup.column(own)
        columns[own] = column if len(rows) == len(column) else column.take(rows)
    return pa.table(columns)
