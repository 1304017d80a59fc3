"""Fetching a MovieLens release by name, once."""

import os
import zipfile
from pathlib import Path

from divsvc import checks
from divsvc.errors import DataError, NotFoundError, OptionError
from divsvc.progress import progress

HOME = "https://files.grouplens.org/datasets/movielens/"
RELEASES = {  # with the MD5 of each zip; the last two change, and have none
    "ml-100k": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m": "ce571fd55effeba0271552578f2648bd",
    "ml-20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "ml-32m": "d472be332d4daa821edc399621853b57",
    "ml-latest": None,
    "ml-latest-small": None,
}
RETRIES = 4
BACKOFF_SECONDS = 0.5  # the wait doubles with each retry
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**16
REMEDY = "Try again, set DIVSVC_MOVIELENS_URL to a mirror, or load a copy by its path"


def locate(source: object, refresh: bool = False) -> Path:
    """The folder or zip itself if there is one, or else the release of that name."""
    if not isinstance(source, str | os.PathLike):
        raise OptionError(f"source must be a folder, a zip or a release's name, not {type(source).__name__}")
    path = Path(source).expanduser()
    if path.exists():
        return path
    if source not in RELEASES:
        hint = checks.suggestion(source, RELEASES)
        raise NotFoundError(f"{str(source)!r} is neither a folder or zip here nor a release's name; {hint}")
    return fetch(str(source), refresh)


def fetch(name: str, refresh: bool) -> Path:
    """The release's zip in the cache. With `refresh`, a release that changes is fetched again."""
    import pooch

    cache = Path(os.environ.get("DIVSVC_CACHE") or pooch.os_cache("divsvc")).expanduser()
    target = cache / f"{name}.zip"
    digest = RELEASES[name]
    may_have_changed = refresh and digest is None
    if target.exists() and not may_have_changed and _is_whole(target, digest):
        return target

    host = os.environ.get("DIVSVC_MOVIELENS_URL") or HOME
    url = f"{host.rstrip('/')}/{name}.zip"
    partial = cache / f"{name}.{os.getpid()}.part"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        _download(url, partial, name)
        if not _is_whole(partial, digest):
            raise DataError(f"{url} arrived damaged: it fails its checksum. {REMEDY}")
        return partial.replace(target)
    except OSError as error:  # which includes the errors of `requests`
        raise DataError(f"{url} could not be downloaded ({error}). {REMEDY}") from None
    finally:
        if partial.exists():
            partial.unlink()


def _download(url: str, path: Path, name: str) -> None:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        total=RETRIES,
        backoff_factor=BACKOFF_SECONDS,
        status_forcelist=(429, *range(500, 600)),
        raise_on_status=False,
        respect_retry_after_header=False,  # which may ask for hours
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        with session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdigit() else None
            with path.open("wb") as file, progress(f"Downloading {name}", total) as update:
                for chunk in response.iter_content(CHUNK_BYTES):
                    file.write(chunk)
                    update(advance=len(chunk))


def _is_whole(path: Path, digest: str | None) -> bool:
    import pooch

    if digest is not None:
        return pooch.file_hash(str(path), "md5") == digest
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # a damaged zip fails in many ways
        return False
