"""Rows are known again across runs, whatever the file's order, spelling and unused columns."""

from dataclasses import replace

import numpy as np
import pytest

from bayeswf.core.table import Column, Table
from bayeswf.store import identity


def table(roles=None, **cells):
    columns = {
        name: Column(text=np.array(values)) if isinstance(values[0], str) else Column(np.array(values, dtype=float))
        for name, values in cells.items()
    }
    rows = len(next(iter(cells.values())))
    return Table(columns, np.full(rows, "in/d.csv", dtype=object), np.arange(rows) + 2, {}, **(roles or {}))


def simulated(rows=500, seed=0):
    rng = np.random.default_rng(seed)
    return table(n=np.arange(rows), y=rng.integers(2, size=rows), g=rng.choice(["a", "b"], rows), x=rng.random(rows))


def test_a_value_has_one_digest_however_it_is_held():
    numbers, labels = table(y=[308, 1.5, -0.0, np.nan]), table(y=["308", "1.5", "0", ""])
    assert identity.cell_keys(numbers.column("y")).tolist() == identity.cell_keys(labels.column("y")).tolist()
    assert identity.label_keys(["a"])[0] == identity.label_keys(["a", "a much longer label"])[0]
    assert len(set(identity.label_keys(["7", "007", "7.0", "ab", "ba", "a", "", "nan", "e", "1-1"]))) == 10


def test_digests_are_those_that_stored_baselines_hold():
    """0xE220A8397B1DCDAF is SplitMix64's first output from the seed 0; the rest pins the stored format."""
    assert identity.label_keys(["0"])[0] == 0xE220A8397B1DCDAF
    assert identity.label_keys(["north"])[0] == 0xA0DB51BCDEB4C677
    assert identity.row_keys(table(y=[1, 1]), ["y"]).tolist() == [0x30894ACFC0431D79, 0xD89AA2EFBCBF5DCE]


@pytest.mark.parametrize("roles", [{}, {"id": ("n",)}, {"series": "g", "time": "n"}, {"time": "y"}])
def test_row_keys_are_distinct_uniform_and_follow_their_rows(roles):
    data = replace(simulated(4000), **roles)
    keys, order = identity.row_keys(data, ["y"]), np.random.default_rng(2).permutation(4000)
    assert len(set(keys)) == 4000
    np.testing.assert_array_equal(identity.row_keys(data.take(order), ["y"]), keys[order])
    np.testing.assert_array_equal(identity.row_keys(data.take(np.arange(3000)), ["y"]), keys[:3000])
    share = keys / 2.0**64
    assert abs(share.mean() - 0.5) < 4 / np.sqrt(12 * 4000)
    for name in ("n", "y"):
        assert abs(np.corrcoef(share, data.numbers(name))[0, 1]) < 4 / np.sqrt(4000)


def test_rows_of_a_test_file_move_no_key():
    data = simulated().take(np.arange(500)[::-1])
    joined = replace(data, files=np.array(["d.csv"] * 400 + ["test.csv"] * 100, dtype=object))
    alone = identity.row_keys(data.take(np.arange(400)), ["y"])
    np.testing.assert_array_equal(identity.row_keys(joined, ["y"])[:400], alone)
