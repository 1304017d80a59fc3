"""The files of every layout that MovieLens has been released in, and their columns."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

from divsvc.errors import DataError
from divsvc.ingest.columns import ITEM, TIME, USER, Column
from divsvc.ingest.delimited import Delimited, Layout
from divsvc.ingest.files import File, files_in
from divsvc.ingest.reader import TableReader

_USER = USER._replace(kind="integer")
_MOVIE = ITEM._replace(kind="integer")
_TITLE = Column("title", "text", blanks=True)
_TAG_ID = Column("tag_id", "integer")
COLUMNS = {
    "movies": (_MOVIE, _TITLE, Column("genres", "labels", ("genre",), blanks=True)),
    "ratings": (_USER, _MOVIE, Column("rating", "number"), TIME),
    "tags": (_USER, _MOVIE, Column("tag", "text", blanks=True), TIME._replace(name="tagged_at")),
    "genome_scores": (_MOVIE, _TAG_ID, Column("relevance", "number")),
    "genome_tags": (_TAG_ID, Column("tag", "text")),
    "links": (_MOVIE, Column("imdb_id", "integer", blanks=True), Column("tmdb_id", "integer", blanks=True)),
    "genres": (Column("genre", "text"), Column("number", "integer")),
}
GENRES_100K = [
    "unknown",
    "Action",
    "Adventure",
    "Animation",
    "Children's",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Fantasy",
    "Film-Noir",
    "Horror",
    "Musical",
    "Mystery",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "War",
    "Western",
]

_CONTENT_OF = {
    "movies.csv": "movies",
    "ratings.csv": "ratings",
    "tags.csv": "tags",
    "links.csv": "links",
    "genome_scores.csv": "genome_scores",
    "genome_tags.csv": "genome_tags",
    # Kaggle's copy of ml-20m
    "movie.csv": "movies",
    "rating.csv": "ratings",
    "tag.csv": "tags",
    "link.csv": "links",
    # ml-1m and ml-10m
    "movies.dat": "movies",
    "ratings.dat": "ratings",
    "tags.dat": "tags",
    # ml-100k
    "u.item": "movies",
    "u.data": "ratings",
    "u.genre": "genres",
}
_RATING_HEADER = ("userId", "movieId", "rating", "timestamp")
_LAYOUTS = {  # of the files that have no header
    "movies.dat": Layout("::", ("movieId", "title", "genres"), free_text=1),
    "ratings.dat": Layout("::", _RATING_HEADER),
    "tags.dat": Layout("::", ("userId", "movieId", "tag", "timestamp"), free_text=2),
    "u.data": Layout("\t", _RATING_HEADER),
    "u.genre": Layout("|", ("genre", "number")),
}


class ReleaseFile(NamedTuple):
    file: File
    name: str  # as GroupLens spells it

    def open(self) -> TableReader:
        layout = _LAYOUTS.get(self.name)
        source = Delimited(self.file, set(), layout) if layout else self.file
        return TableReader(source, COLUMNS[_CONTENT_OF[self.name]])

    def open_100k_movies(self, genres: list[str]) -> TableReader:
        """u.item, which has a column of 0 or 1 for each genre."""
        layout = Layout("|", ("movieId", "title", "released", "on video", "url", *genres))
        flags = [Column(genre, "integer") for genre in genres]
        return TableReader(Delimited(self.file, set(), layout), (_MOVIE, _TITLE, *flags))


def find_files(path: Path) -> dict[str, ReleaseFile]:
    """The files of the one release in a folder or zip, by what they hold. A file of movies is a release too."""
    is_movies = path.is_file() and _CONTENT_OF.get(_usual_name(File(path))) == "movies"
    folders: dict[PurePosixPath, dict[str, ReleaseFile]] = {}
    for file in [File(path)] if is_movies else files_in(path):
        name = _usual_name(file)
        content = _CONTENT_OF.get(name)
        if content is None:
            continue
        found = folders.setdefault(file.inner.parent, {})
        if content in found:
            raise DataError(f"{found[content].file} and {file} both hold {content}; keep one")
        found[content] = ReleaseFile(file, name)
    releases = [folder for folder, found in folders.items() if "movies" in found]
    if not releases:
        raise DataError(f"{path} has no movies.csv, movies.dat or u.item; `load_items` takes other catalogues")
    least_depth = min(len(folder.parts) for folder in releases)
    nearest = [folder for folder in releases if len(folder.parts) == least_depth]
    if len(nearest) > 1:
        raise DataError(f"{path} holds several releases ({', '.join(folder.name for folder in nearest)}); name one")
    return folders[nearest[0]]


def _usual_name(file: File) -> str:
    return file.inner.name.lower().replace("-", "_").removesuffix(".gz")
