import pickle

import pytest

import divsvc
from divsvc.errors import printable


@pytest.mark.parametrize("kind", [divsvc.DivsvcError, divsvc.OptionError, divsvc.NotFoundError, divsvc.BusyError])
def test_an_errors_text_cannot_drive_a_terminal(kind):
    error = kind("Amélie 千 \\ \x1b[2J\x9b\r\n\0\u202e\udc80")
    assert str(error) == r"Amélie 千 \ \x1b[2J\x9b\r\n\x00\u202e\udc80"
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_text_that_duckdb_or_a_path_brings_in_is_escaped(empty, tmp_path):
    for call in (lambda: empty.sql("SELECT error('\x1b[2J')"), lambda: divsvc.connect(tmp_path / "\x1b[2J")):
        with pytest.raises(divsvc.DivsvcError, match=r"\\x1b\[2J"):
            call()


def test_chosen_characters_are_kept():
    assert printable("a\n\tb", keep="\n") == "a\n\\tb"
