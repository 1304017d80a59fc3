"""URLs are read as libpq reads them, and no part of a password is shown or stored.

Every URL that reaches a connection names the tests' own server. The malformed ones go to the parser alone.
"""

import logging
import sys
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy as sa

import divsvc
from divsvc.external import read_query
from divsvc.external.connection_urls import format_label, parse_url
from tests.external.server import USER
from tests.support import cli


@pytest.fixture
def address(pg):
    return f"127.0.0.1:{pg.info.port}/{pg.info.dbname}"


def create_role(pg, password):
    role = f"role_{pg.info.dbname}"
    pg.execute(f"DROP ROLE IF EXISTS {role}; CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    return role


def get_current_user(url):
    return read_query(url, "SELECT current_user")[0][0].as_py()


def format_error_chain(error):
    """With the contexts that `from None` hides, as error trackers may record them."""
    return (
        "" if error is None else "".join(traceback.format_exception_only(error)) + format_error_chain(error.__context__)
    )


@pytest.mark.parametrize("password", ["Xy7@Tail", "ab+cd", "a/b?c#d:e"])
def test_a_password_parameter_is_taken_literally(pg, address, password):
    role = create_role(pg, password)
    assert get_current_user(f"postgresql://{role}@{address}?password={password}") == role
    assert get_current_user(f"postgresql://{address}?user={role}&password={password}&sslmode=disable") == role


def test_every_form_of_url_connects(pg, address, tmp_path, monkeypatch):
    password = "a b+c%é&='@"
    role = create_role(pg, password.replace("'", "''"))
    credentials = f"{role}:{quote(password, safe='')}"
    port, database = pg.info.port, pg.info.dbname
    [(socket_directory,)] = pg.execute("SHOW unix_socket_directories")
    unused_socket = f"{quote(str(tmp_path), safe='')}:{port}"
    urls = [
        f" POSTGRES://{credentials}@{address}\n",
        f"postgresql+psycopg2://{credentials}@{address}",
        f"postgresql://{credentials}@{quote(socket_directory, safe='')}:{port}/{database}",
        f"postgresql://{credentials}@/{database}?host={socket_directory}&port={port}",
        f"postgresql://{credentials}@{unused_socket},{address}?target_session_attrs=read-write",
        f"postgresql://{credentials}@{address}?options=-c%20search_path%3Dpg_catalog",
        sa.URL.create("postgresql", role, password, "127.0.0.1", port, database),
        sa.URL.create("postgresql", role, None, "127.0.0.1", port, database, {"password": password}),
    ]
    assert [get_current_user(url) for url in urls] == [role] * len(urls)
    monkeypatch.setenv("PGPASSWORD", password)
    assert get_current_user(f"postgresql://{role}@{address}") == role


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://host/db?password=Xy7@Tail", "postgresql://host/db"),
        ("postgresql://me:Xy7?Tail@one:1,[::1]:2/db?sslpassword=Tail", "postgresql://me@one:1,[::1]:2/db"),
        ("postgresql:///db?host=/run/pg&user=me@corp", "postgresql://me%40corp@%2Frun%2Fpg/db"),
    ],
)
def test_a_label_has_the_address_and_no_password(url, expected):
    assert format_label(parse_url(url)) == expected


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:Xy7@Tail@host/db",
        "postgresql://me:Xy7/Tail@host/db",
        "postgresql://me:77/Tail@host/db",
        "postgresql://me:Xy7@Tail/more@host/db",
        "postgresql://me:Xy7%Tail@host/db",
        "postgresql://me:Xy7%ffTail@host/db",
        "postgresql://me:Xy7 Tail@host/db",
        "postgresql://me:Xy7\0Tail@host/db",
        "postgresql://me:Xy7\udc80Tail@host/db",
        "postgresql://me:Xy7Tail/db",
        "postgresql://me:Xy7Tail@[::1/db",
        "postgresql://host?password=Xy7@Tail",
        "postgresql://host:5432?user=me@corp&password=Xy7Tail",
        "postgresql://host/db&password=Xy7Tail",
        "postgresql://host/db?password=Xy7&Tail",
        "postgresql://host/db?password=Xy7&Tail=1",
        "postgresql://host/db?password=Xy7=Tail",
        "postgress://me:Xy7Tail@host/db",
        "jdbc:postgresql://host/db?password=Xy7@Tail",
        "host=host password='Xy7 Tail'",
        b"postgresql://me:Xy7Tail@host/db",
        Path("postgresql://me:Xy7Tail@host/db"),
        sa.make_url("postgresql://me@host/db?password=Xy7&Tail=1"),
    ],
    ids=ascii,
)
def test_a_malformed_url_is_refused_and_not_quoted(url):
    with pytest.raises(divsvc.OptionError) as caught:
        parse_url(url)
    text = format_error_chain(caught.value)
    assert "Xy7" not in text and "Tail" not in text


def test_no_password_is_logged_stored_or_returned(abcd, pg, address, caplog):
    caplog.set_level(logging.DEBUG)
    role = create_role(pg, "Xy7@Tail")
    pg.execute(f"GRANT CREATE ON SCHEMA public TO {role}")
    url = f"postgresql://{address}?user={role}&password=Xy7@Tail"
    results = [
        abcd.upsert_items(url, query="SELECT 'A' AS item_id, 'Renamed' AS title"),
        abcd.append_ratings(url, query="SELECT 'ann' AS user_id, 'A' AS item_id"),
        abcd.add_pool("mine", url, query="SELECT 'A' AS item_id, 1 AS score"),
        abcd.rerank("mine", "top", name="home"),
        abcd.export("home", url, table="lists"),
    ]
    assert f"at postgresql://{role}@{address}: sent 1" in results[-1].headline
    text = caplog.text + "".join(f"{result} {result!r} {vars(result)}" for result in results)
    assert "Xy7" not in text and "Tail" not in text
    stored = abcd.database.path.read_bytes()
    assert b"Xy7@" not in stored and b"@Tail" not in stored


def test_no_error_shows_a_password(abcd, address, tmp_path, monkeypatch):
    abcd.rerank("abcd", "top", name="home")
    working_directory = tmp_path / "empty"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    calls = [
        lambda url: read_query(url, "SELECT 1"),
        lambda url: abcd.export("home", url, table="lists"),
        lambda url: abcd.export("home", url, table="t" * 64),
        lambda url: abcd.export("home", url, table="lists", format="csv"),
        lambda url: abcd.export("home", url),
        lambda url: abcd.export(url, "home.csv"),
        lambda url: abcd.rerank("abcd", rules=[{"exclude": url}]),
        lambda url: abcd.rerank("abcd", shown=url),
        lambda url: abcd.evaluate("home", truth=url),
        lambda url: abcd.build_features(embeddings=url),
        lambda url: abcd.save_table("mine", url),
        abcd.evaluate,
        abcd.load,
        abcd.load_items,
        abcd.report,
        divsvc.open,
        divsvc.connect,
    ]
    urls = [
        f"postgresql://{USER}:Xy7%40Tail@{address}",
        f"postgresql://{USER}:Xy7Tail@{address.partition('/')[0]}",
        f"postgresql://{address}?user={USER}&password=Xy7@Tail",
        f"postgresql://{USER}@{address}?password=Xy7'/.Tail",
        "host=127.0.0.1 password=Xy7.Tail",
    ]
    for url in urls:
        for index, call in enumerate(calls):
            with pytest.raises(divsvc.DivsvcError) as caught:
                call(url)
            text = format_error_chain(caught.value).lower()
            assert "xy7" not in text and "tail" not in text, (index, text)
    assert list(working_directory.iterdir()) == []


def test_commands_never_print_a_password(abcd, url, address):
    abcd.rerank("abcd", "top", name="home")
    done = cli("export", "home", url, "--table", "lists", "--db", abcd.database.path)
    assert "sent 1 of 1 list" in done.stdout and "hunter2" not in done.stdout + done.stderr
    done = cli("pool", "mine", f"postgresql://{address}?password=Xy7@Tail", "--db", abcd.database.path, check=False)
    assert done.returncode == 2 and "password=***" in done.stderr and "Tail" not in done.stderr


def test_without_the_driver_the_error_names_the_extra(abcd, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for call in (lambda: read_query(url, "SELECT 1"), lambda: abcd.export("home", url, table="lists")):
        with pytest.raises(divsvc.OptionError, match=r"divsvc\[postgres\]"):
            call()
