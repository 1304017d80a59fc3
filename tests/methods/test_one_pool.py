"""`diversify` without rules has a kernel of its own, which must agree with the one behind every other call."""

import mmap
import os

import numpy as np
import pytest

import divsvc
from divsvc.methods.kernel.vectors import ALL_FINITE, to_units, without_padding
from divsvc.methods.registry import one_pool_kernel_of

METHODS = [method for method in divsvc.METHODS if one_pool_kernel_of(method)]


def untidy_pool(rng):
    n = rng.choice([1, 2, 7, 8, 9, 41, 100, 230])
    features = rng.normal(size=(n, rng.choice([1, 3, 15, 16, 17, 70, 300]))).astype(rng.choice(["f", "d"]))
    scores = rng.normal(size=n).round(rng.choice([0, 1, 9]))
    for fault in (-np.inf, -9999):
        scores[rng.random(n) < rng.choice([0, 0, 0.2, 0.95])] = fault
    features[rng.random(n) < rng.choice([0, 0, 0.2])] = 0
    features[rng.random(n) < 0.2] = features[0]
    return scores, features


@pytest.mark.parametrize("method", METHODS)
def test_it_gives_the_list_of_a_batch_of_one(method):
    rng = np.random.default_rng(0)
    for _ in range(300):
        scores, features = untidy_pool(rng)
        settings = {
            "k": int(rng.choice([1, 5, 10, 60])),
            "method": method,
            "diversity": rng.choice([0, 0.1, 0.5, 0.9, 1]),
            "score_scale": [None, "rank", 2.0][rng.integers(3)],
        }
        if "window" in divsvc.METHODS[method].options:
            settings["window"] = [None, 1, 6][rng.integers(3)]
        alone = divsvc.diversify(scores, features, **settings)
        batch = divsvc.diversify_batch([scores], [np.arange(len(scores))], features, **settings)
        assert alone.indices.tolist() == batch.indices[0].tolist()
        assert alone.scores.tolist() == scores[alone.indices].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 2, 15, 16, 17, 32, 33, 70])
def test_vectors_of_every_width_and_size_are_scaled_as_numpy_does(dtype, width):
    rng = np.random.default_rng(width)
    sizes = np.array([1, 0, 1e-30, 1e30, 1e-10, 1e10, np.finfo(dtype).max / 10])[:, None]
    directions = rng.normal(size=(len(sizes), width))
    units, known, bad_row = to_units((directions * sizes).astype(dtype))
    expected = directions / np.linalg.norm(directions, axis=1, keepdims=True) * (sizes > 0)
    assert bad_row == ALL_FINITE
    assert known.tolist() == (sizes[:, 0] > 0).tolist()
    np.testing.assert_allclose(without_padding(units), expected, atol=1e-6)
    assert np.signbit(units[:, width:]).all()
    assert not units[:, width:].any()


def test_nothing_is_read_past_the_last_vector(tmp_path):
    """Reading the page after the end of a mapped file would end the process."""
    with (tmp_path / "vectors").open("w+b") as file:
        file.write(np.ones(2 * mmap.PAGESIZE // 4, np.float32).tobytes())
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0)
        os.ftruncate(file.fileno(), mmap.PAGESIZE)
    features = np.frombuffer(mapped, np.float32, 12, mmap.PAGESIZE - 48).reshape(4, 3)
    assert divsvc.diversify([4, 3, 2, 1], features, 2).indices.tolist() == [0, 1]
