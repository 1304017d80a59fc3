"""The manual's LensKit example. `make test-lenskit` installs LensKit and runs it."""

import re

import numpy as np
import pytest

from tests.support import ROOT


@pytest.mark.lenskit
def test_divsvc_ranks_in_a_lenskit_pipeline(simulated, tmp_path, monkeypatch):
    import lenskit

    (tmp_path / "ml-latest-small").symlink_to(simulated)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/lenskit.md").read_text(), re.S)[1], names)
    pipeline = names["pipeline"]
    svc = names["svc"]

    reaches_past_the_top = False
    for user in range(1, 6):
        pool = pipeline.run("scorer", query=user).top_n(100)
        svc.add_pool("scored", {"item_id": pool.ids(), "score": pool.scores()})
        found = lenskit.recommend(pipeline, user, n=10)
        assert found.ids().tolist() == svc.rerank("scored").to_pandas()["item_id"].tolist()
        assert found.ranks().tolist() == list(range(1, 11))
        reaches_past_the_top |= not np.isin(found.ids(), pool.ids()[:10]).all()
    assert reaches_past_the_top
