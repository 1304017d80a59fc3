"""Simulated data in MovieLens's layout, for the demo, the tests and the benchmarks.

Films belong to themes, which set their genres and genome. Popular films have near-identical sequels,
and each user favours two themes, so that a plain top 10 is as repetitive as a real one.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from divsvc.errors import OptionError
from divsvc.ingest.movielens import GENRES_100K

GENRES = [genre.removesuffix("'s") for genre in GENRES_100K if genre != "unknown"]
NOUNS = ["Harbour", "Comet", "Orchard", "Cipher", "Canyon", "Lantern", "Voyage", "Parade", "Glacier", "Citadel"]
SEQUELS = ["", " II", " III"]
NO_GENRE = -1
THEMES = 24
USERS_PER_BLOCK = 5_000
NOTICE = b"Simulated data from divsvc. No film, user or rating here is real.\n"
RATINGS_SCHEMA = pa.schema({"userId": "int64", "movieId": "int64", "rating": "float64", "timestamp": "int64"})


class Films(NamedTuple):
    """Arrays over the films, from the most popular down."""

    original: np.ndarray  # the first film of its series, or itself
    theme: np.ndarray


def simulate(
    folder: str | Path,
    movies: int = 600,
    users: int = 400,
    ratings: int = 24_000,
    genome_movies: int = 400,
    genome_tags: int = 128,
    seed: int = 0,
) -> Path:
    """Write simulated data in MovieLens's layout, which `Service.load` reads.

    Args:
        folder: A new or empty folder, or one that this function wrote before.
        movies: The number of films.
        users: The number of users.
        ratings: The number of ratings. It is met exactly, up to a quarter of users x movies.
        genome_movies: How many of the most popular films have a tag genome. 0 writes none.
        genome_tags: The number of tags in the genome.
        seed: The same seed and sizes give the same files.

    Returns:
        The folder.

    Raises:
        OptionError: The folder holds other files.
    """
    folder = Path(folder)
    _claim_folder(folder)
    rng = np.random.default_rng(seed)
    films = _draw_films(rng, movies)
    _write_movies(folder, rng, films)
    _write_ratings(folder, rng, films, users, min(ratings, users * (movies // 4)))
    if genome_movies and movies:
        _write_genome(folder, rng, films, min(genome_movies, movies), genome_tags)
    return folder


def _claim_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    readme = folder / "README.txt"
    is_simulated = readme.is_file() and readme.read_bytes() == NOTICE
    if any(folder.iterdir()) and not is_simulated:
        raise OptionError(f"{folder} holds other files, which simulated data could overwrite; name a new folder")
    readme.write_bytes(NOTICE)


def _write(path: Path, **columns: object) -> None:
    pyarrow.csv.write_csv(pa.table(columns), str(path))


def _draw_films(rng: np.random.Generator, movies: int) -> Films:
    """In the most popular fifth, each three films in a row are one series."""
    number = np.arange(movies)
    original = np.where(number < movies // 5, number - number % len(SEQUELS), number)
    theme = np.minimum(rng.geometric(0.12, movies) - 1, THEMES - 1)
    return Films(original, theme[original])


def _write_movies(folder: Path, rng: np.random.Generator, films: Films) -> None:
    movies = len(films.theme)
    theme_genres = [rng.choice(len(GENRES), 2, replace=False) for _ in range(THEMES)]
    has_extra_genre = rng.random(movies) < 0.4
    extra_genre = np.where(has_extra_genre, rng.integers(len(GENRES), size=movies), NO_GENRE)
    first_year = rng.integers(1950, 2018, movies)
    titles = []
    genres = []
    for film, original in enumerate(films.original):
        sequel = film - original
        year = first_year[original] + 2 * sequel
        titles.append(f"Simulated {NOUNS[original % len(NOUNS)]} {original + 1}{SEQUELS[sequel]} ({year})")
        numbers = {*theme_genres[films.theme[film]], extra_genre[original]} - {NO_GENRE}
        genres.append("|".join(GENRES[number] for number in sorted(numbers)))
    _write(folder / "movies.csv", movieId=np.arange(1, movies + 1), title=titles, genres=genres)


def _write_genome(folder: Path, rng: np.random.Generator, films: Films, movies: int, tags: int) -> None:
    theme_relevance = rng.beta(0.4, 2.5, (THEMES, tags))
    series_noise = rng.normal(0, 0.1, (movies, tags))[films.original[:movies]]
    film_noise = rng.normal(0, 0.02, (movies, tags))
    relevance = theme_relevance[films.theme[:movies]] + (series_noise + film_noise)
    tag_ids = np.arange(1, tags + 1)
    names = ["007", *(f"simulated tag {tag_id}" for tag_id in tag_ids[1:])]
    _write(folder / "genome-tags.csv", tagId=tag_ids, tag=names)
    _write(
        folder / "genome-scores.csv",
        movieId=np.repeat(np.arange(1, movies + 1), tags),
        tagId=np.tile(tag_ids, movies),
        relevance=np.round(np.clip(np.abs(relevance), 0.00025, 1) * 4000).ravel() / 4000,
    )


def _write_ratings(folder: Path, rng: np.random.Generator, films: Films, users: int, total: int) -> None:
    movies = len(films.theme)
    quality = rng.normal(3.3, 0.4, movies)[films.original]
    tastes = [_taste(films, theme) for theme in range(THEMES)]
    counts = np.minimum(_ratings_per_user(rng, users, total), movies)
    with pyarrow.csv.CSVWriter(str(folder / "ratings.csv"), RATINGS_SCHEMA) as writer:
        for first_user in range(0, users, USERS_PER_BLOCK):
            block_counts = counts[first_user : first_user + USERS_PER_BLOCK]
            block_users = len(block_counts)
            liked_themes = films.theme[rng.integers(movies, size=(block_users, 2))]
            rated = [
                _draw_rated(rng, [tastes[theme] for theme in themes], count)
                for themes, count in zip(liked_themes, block_counts, strict=True)
            ]
            user = np.repeat(np.arange(block_users), block_counts)
            movie = np.concatenate(rated)
            is_liked = (films.theme[movie][:, None] == liked_themes[user]).any(axis=1)
            opinion = quality[movie] + 0.7 * is_liked + rng.normal(0, 0.7, len(user))
            stars = np.clip(np.round(2 * opinion) / 2, 0.5, 5)
            joined = rng.integers(9 * 10**8, 15 * 10**8, block_users)
            times = joined[user] + 60 * rng.integers(0, 20_000, len(user))
            writer.write(pa.record_batch([user + first_user + 1, movie + 1, stars, times], schema=RATINGS_SCHEMA))


def _taste(films: Films, theme: int) -> np.ndarray:
    """The cumulative chances of the films, for someone who likes the theme."""
    popularity = 1 / (films.original + 60.0)
    weights = popularity * np.where(films.theme == theme, 25, 1)
    return np.cumsum(weights) / weights.sum()


def _ratings_per_user(rng: np.random.Generator, users: int, total: int) -> np.ndarray:
    """Rounding the running total makes the counts add up exactly."""
    activity = np.minimum(rng.lognormal(0, 0.6, users), 3)
    running_total = np.round(activity.cumsum() * total / activity.sum())
    return np.diff(running_total, prepend=0).astype(int)


def _draw_rated(rng: np.random.Generator, tastes: list[np.ndarray], count: int) -> np.ndarray:
    """That many distinct films, sorted."""
    found = np.empty(0, np.int64)
    while len(found) < count:
        draws = [taste[:-1].searchsorted(rng.random(count)) for taste in tastes]
        found = np.union1d(found, np.concatenate(draws))
    return np.sort(rng.choice(found, count, replace=False))
