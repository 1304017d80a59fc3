"""Everything that users call on a database, beside a peer or a floor."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import numpy as np
import pyversity

import divsvc
from divsvc.ingest.simulate import simulate
from tests.benchmarks.harness import FOLDER, MOVIELENS, Row, apart, faster, heading, once, race, remove, within
from tests.support import cli


def simulated(name, **sizes):
    if not (FOLDER / name / "done").exists():
        (simulate(FOLDER / name, **sizes) / "done").touch()
    return FOLDER / name


def loading():
    folder = simulated("25m", movies=62_000, users=162_000, ratings=25_000_000, genome_movies=14_000, genome_tags=1128)
    runs = [
        (apart("classic_lists", folder, remove(FOLDER / "classic.duckdb")), apart("pandas_path", folder))
        for _ in range(2)
    ]
    (ours, our_peak, _), (theirs, their_peak, _) = (min(side) for side in zip(*runs, strict=True))
    peer = "pandas: read, group, pivot, PCA"
    yield heading("25M simulated ratings and a 14,000 x 1,128 genome, in a new process")
    yield faster("CSV to three stored classic lists", ours, peer, theirs, 1)
    share = our_peak / their_peak
    yield Row(
        "its peak memory", f"{our_peak:.2f} GB", peer, f"{their_peak:.2f} GB", f"{share:.2f}x", "≤ 0.5x", share <= 0.5
    )
    remove(FOLDER / "classic.duckdb")


def small():
    if MOVIELENS:
        yield heading("Real ml-latest-small: 610 users, pools of 100")
        yield from Operations(MOVIELENS, large=False).rows()
    else:
        yield heading("Real ml-latest-small: skipped, as DIVSVC_MOVIELENS is not set")


def large():
    yield heading("The size of ml-32m, simulated: 32M ratings, 87,585 items, 200,000 users, pools of 100")
    folder = simulated("32m", movies=87_585, users=200_000, ratings=32_000_000, genome_movies=0)
    yield from Operations(folder, large=True).rows()


class Operations:
    def __init__(self, folder, large):
        self.folder = folder
        self.large = large
        self.path = FOLDER / ("large.duckdb" if large else "small.duckdb")

    def race(self, *calls):
        """Jobs of many seconds run once each."""
        return [once(call) for call in calls] if self.large else race(*calls)

    @contextmanager
    def plain(self):
        """A bare DuckDB on the database, with a new file `out` to write to."""
        with duckdb.connect() as connection:
            connection.execute(f"ATTACH '{self.path}' AS stored (READ_ONLY); USE stored")
            connection.execute(f"ATTACH '{remove(FOLDER / 'out.duckdb')}' AS out")
            yield connection

    def floor(self, *statements):
        def run():
            with self.plain() as connection:
                for statement in statements:
                    connection.execute(statement).fetchall()

        return run

    def copy(self, table, where="true"):
        return f"CREATE TABLE out.{table} AS FROM {table} WHERE {where}"

    def factorise(self):
        """What any taste vector needs: the ratings as a sparse matrix, and scikit-learn's truncated SVD."""
        from scipy import sparse
        from sklearn.decomposition import TruncatedSVD

        with self.plain() as connection:
            users, items, values = (
                connection.sql("SELECT user_id, item_id, rating::FLOAT FROM ratings").fetchnumpy().values()
            )
        model = TruncatedSVD(32)
        columns = np.cumsum(np.bincount(items) > 0)[items] - 1
        return model.fit_transform(ratings := sparse.csr_array((values, (users, columns)))), model.components_, ratings

    def rows(self):
        yield from self.inputs()
        yield from self.reranking()
        yield from self.serving()
        yield from self.evaluating()
        yield from self.housekeeping()
        remove(self.path)

    def inputs(self):
        read = [f"CREATE TABLE out.{name} AS FROM '{self.folder}/{name}.csv'" for name in ("ratings", "movies")]
        vectors = self.floor(self.copy("item_features", "feature_set_id = 1"))
        ours, theirs = self.race(
            lambda: divsvc.open(remove(self.path)).load(self.folder),
            lambda: (self.floor(*read)(), self.factorise(), vectors()),
        )
        yield faster("load, with features and a pool", ours, "a script: read_csv, scikit-learn's SVD", theirs, 1)
        self.svc = svc = divsvc.open(self.path)
        ours, theirs = self.race(lambda: svc.build_features("more"), lambda: (self.factorise(), vectors()))
        yield faster("features", ours, "a script: scikit-learn's SVD, stored", theirs, 1)
        ordered = "CREATE TABLE out.parts AS FROM ratings ORDER BY user_id, rated_at"
        ours, theirs = self.race(lambda: svc.split("holdout"), self.floor(ordered))
        yield within("split", ours, "DuckDB sorts and stores the rows", theirs)
        stored = self.floor(self.copy("candidates", "pool_id = 2"), "SELECT sum(user_id), sum(item_id) FROM ratings")
        ours, theirs = self.race(lambda: svc.build_pool("unseen", per_user=True), stored)
        yield within("pool: popularity per user", ours, "DuckDB scans ratings, stores the rows", theirs)
        ours, theirs = self.race(lambda: svc.build_pool("personal", "svd"), lambda: (self.svd_script(), stored()))
        yield faster("pool: svd", ours, "scikit-learn and numpy, in blocks", theirs)
        self.pool = svc.sql("SELECT max(pool_id) FROM pools").iloc[0, 0].item()
        scores = FOLDER / "scores.parquet"
        self.floor(f"COPY (SELECT user_id, item_id, score FROM candidates WHERE pool_id = {self.pool}) TO '{scores}'")()
        ours, theirs = self.race(
            lambda: svc.add_pool("given", scores), self.floor(f"CREATE TABLE out.t AS FROM '{scores}'")
        )
        yield within("pool: from Parquet", ours, "DuckDB stores the file", theirs)
        self.features = svc.features()

    def svd_script(self):
        tastes, directions, ratings = self.factorise()
        for start in range(0, len(tastes), 200):
            block = tastes[start : start + 200] @ directions
            block[ratings[start : start + 200].nonzero()] = -np.inf
            best = np.argpartition(block, -100, axis=1)[:, -100:]
            np.take_along_axis(block, best, 1).argsort(axis=1)

    def reranking(self):
        svc = self.svc
        _, peak, ours = apart("rerank", self.path, "personal")
        peer_arguments = (self.path, self.pool, self.features.id, remove(FOLDER / "out.duckdb"))
        whole, _, theirs = apart("pyversity_rerank", *peer_arguments)
        peer = "a script on pyversity's mmr, one core"
        yield faster("rerank: stored pool to committed run", ours, peer, theirs, 20 if self.large else 2)
        if self.large:
            _, _, on_one_core = apart("rerank", self.path, "personal", "one core")
            yield faster("the same on one core", on_one_core, peer, theirs, 10)
            yield Row("its peak memory", f"{peak:.2f} GB", "", "", "", "< 1.5 GB", peak < 1.5)
        command = once(lambda: cli("rerank", "--pool", "personal", "--db", self.path))
        yield faster("rerank from the command line, with start-up", command, peer, whole)
        rules = [{"at_most": 4, "per": "genre"}, {"at_most": 2, "per": "year"}, {"exclude": "rated"}]
        plain, by_genres, ruled = race(
            lambda: svc.rerank("personal", publish=False),
            lambda: svc.rerank("personal", "calibrated", publish=False),
            lambda: svc.rerank("personal", rules=rules, on_infeasible="relax", publish=False),
        )
        self.plain_rerank = plain
        yield within("calibrated, with genre preferences", by_genres, "a plain rerank", plain, 2)
        yield within("two caps with relax, and rated items excluded", ruled, "a plain rerank", plain, 2)
        if self.large:
            yield from self.tenfold(ours)

    def tenfold(self, base):
        path = shutil.copy(self.path, FOLDER / "tenfold.duckdb")
        folder = FOLDER / "tenfold"
        folder.mkdir(exist_ok=True)
        for at in range(10):
            shifted = f"SELECT user_id + {at * 10**6} AS user_id, item_id, score FROM '{FOLDER}/scores.parquet'"
            duckdb.sql(f"COPY ({shifted}) TO '{folder}/{at}.parquet'")
        divsvc.open(path).add_pool("tenfold", folder)
        _, peak, ours = apart("rerank", path, "tenfold")
        yield within("ten times the users", ours, "10 x the above", 10 * base, 1.2)
        yield Row("its peak memory", f"{peak:.2f} GB", "", "", "", "< 3 GB", peak < 3)
        remove(path)
        shutil.rmtree(folder)

    def serving(self):
        svc = self.svc
        users = range(1, 601, 3)
        run = self.svc.run("personal").id
        rows = svc.sql("FROM candidates WHERE pool_id = ? AND user_id <= 200", [self.pool])
        items = self.features.to_pandas()
        vectors = np.stack(items["vector"])
        places = items["item_id"].searchsorted(rows["item_id"]).reshape(-1, 100)
        requests = list(zip(*(rows[name].to_numpy().reshape(-1, 100) for name in ("item_id", "score")), strict=True))
        ready = [(vectors[row], scores) for row, (_, scores) in zip(places, requests, strict=True)]
        ours, theirs = race(
            lambda: [svc.diversify(*request, 10, "mmr", 0.5) for request in requests],
            lambda: [pyversity.diversify(*arrays, 10, "mmr", 0.5) for arrays in ready],
        )
        yield faster("svc.diversify, 100 candidates", ours / 200, "pyversity, on ready arrays", theirs / 200, 3)
        query = "FROM results WHERE run_id = ? AND user_id = ?"
        titled = "FROM results JOIN items USING (item_id) WHERE run_id = ? AND user_id = ? ORDER BY rank"
        with self.plain() as connection:
            ours, theirs, macro, view, joined = race(
                lambda: [svc.recommend(user, "personal") for user in users],
                lambda: [connection.execute(query, [run, user]).fetchall() for user in users],
                lambda: [connection.execute("FROM user_list('personal', ?)", [user]).fetchall() for user in users],
                lambda: [
                    connection.execute("FROM current_results WHERE name = 'personal' AND user_id = ?", [u]).fetchall()
                    for u in users
                ],
                lambda: [connection.execute(titled, [run, user]).fetchall() for user in users],
            )
        yield faster("svc.recommend, warm", ours / 200, "a parameterised query, connection open", theirs / 200)
        yield within("SQL: user_list", macro / 200, "a query by run id, with titles", joined / 200)
        yield within("SQL: one user of current_results", view / 200, "a query by run id, with titles", joined / 200)
        bare = (
            f"import duckdb; print(duckdb.connect({str(self.path)!r}, True).execute({titled!r}, [{run}, 7]).fetchall())"
        )
        ours, theirs = race(
            lambda: cli("show", "personal", "--user", 7, "--db", self.path),
            lambda: subprocess.run([sys.executable, "-c", bare], capture_output=True, check=True),
            seconds=2,
        )
        yield within("divsvc show, with start-up", ours, "a bare script with that query", theirs, 2.5)
        own = f"pool_id = {self.pool} AND user_id = 7 AND feature_set_id = {self.features.id}"
        pool = f"SELECT sum(vector[1]), sum(score) FROM candidates JOIN item_features USING (item_id) WHERE {own}"
        ours, theirs = race(lambda: svc.explain("personal", 7), self.floor(pool))
        yield within("explain", ours, "DuckDB reads that pool and its vectors", theirs)

    def evaluating(self):
        svc = self.svc
        run = svc.rerank(svc.build_pool("trial", "svd", split="holdout"))
        scanned = self.floor(
            "SELECT sum(user_id), sum(item_id) FROM split_ratings WHERE split_id = 1",
            f"SELECT sum(user_id), sum(item_id), sum(score) FROM candidates WHERE pool_id = {self.pool}",
            f"SELECT sum(user_id), sum(item_id) FROM results WHERE run_id = {run.id}",
            self.copy("list_metrics", f"run_id = {run.id}"),
        )
        everything, theirs = race(lambda: svc.evaluate(run), scanned)
        yield within("evaluate: every metric, stored", everything, "DuckDB scans the inputs, stores the rows", theirs)
        yield within("the same", everything, "a plain rerank", self.plain_rerank, 2)
        yield self.compare_evaluate_with_ranx(run)
        (ours,) = race(lambda: svc.tune("trial"))
        yield within("tune, by default", ours, "a plain rerank", self.plain_rerank, 10)
        ours, theirs = race(lambda: svc.report(FOLDER / "report.html"), five_figures)
        yield within("report", ours, "matplotlib draws five bare plots", theirs)

    def compare_evaluate_with_ranx(self, run):
        """On the validation part, where divsvc ignores no item of a list, so that both compute the same values."""
        import ranx

        ids = "user_id::VARCHAR AS q_id, item_id::VARCHAR AS doc_id"
        truth = self.svc.sql(
            f"SELECT {ids}, 1::BIGINT AS score FROM split_ratings WHERE split_id = 1 AND part = 'validation'"
        )
        lists = self.svc.sql(f"SELECT {ids}, 1 / rank AS score FROM results WHERE run_id = {run.id}")
        id_types = {"q_id": object, "doc_id": object}
        qrels = ranx.Qrels.from_df(truth.astype(id_types))
        ranking = ranx.Run.from_df(lists.astype(id_types)).make_comparable(qrels)
        names = {"ndcg@10": "ndcg", "precision@10": "precision", "recall@10": "recall", "mrr@10": "mrr"}
        expected = ranx.evaluate(qrels, ranking, list(names))
        evaluation = self.svc.evaluate(run, part="validation")
        assert np.allclose([evaluation[name] for name in names.values()], [expected[name] for name in names])
        ours, theirs = race(
            lambda: self.svc.evaluate(run, part="validation"), lambda: ranx.evaluate(qrels, ranking, list(names))
        )
        peer = "ranx: nDCG, precision, recall and MRR, on ready Qrels and Run"
        return faster("evaluate: every metric, stored", ours, peer, theirs, target=None)

    def housekeeping(self):
        svc = self.svc
        old = svc.run("personal").id
        new = svc.rerank("personal", "topic", name="personal").id

        joined = f"""
            SELECT count(*) FROM (FROM results WHERE run_id = {old}) AS old
            FULL JOIN (FROM results WHERE run_id = {new}) AS new USING (user_id, item_id)
            WHERE old.rank IS DISTINCT FROM new.rank
        """
        ours, theirs = race(lambda: svc.diff(old, new), self.floor(joined))
        yield within("diff, as a frame with titles", ours, "DuckDB counts the rows that differ", theirs)
        for ending in ("csv", "parquet"):
            out = FOLDER / f"export.{ending}"
            ours, theirs = race(
                lambda out=out: svc.export(new, out),
                self.floor(f"COPY (FROM results JOIN items USING (item_id) WHERE run_id = {new}) TO '{out}'"),
            )
            yield within(f"export to {ending}", ours, "DuckDB's COPY, in any order", theirs)
        ours = once(lambda: svc.prune(1))
        theirs = once(self.floor("COPY FROM DATABASE stored TO out"))
        yield within("prune", ours, "DuckDB copies what is kept", theirs)


def five_figures():
    import io

    from matplotlib.figure import Figure

    for _ in range(5):
        figure = Figure()
        figure.add_subplot().plot([1, 2])
        figure.savefig(io.StringIO(), format="svg")
