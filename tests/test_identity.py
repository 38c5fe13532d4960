"""Rows are known again across runs, whatever the file's order, spelling and unused columns."""

from dataclasses import replace

import numpy as np
import pytest

from bayeswf import identity
from bayeswf.errors import InputError
from bayeswf.table import Column, Table


def table(roles=None, **cells):
    columns = {
        name: Column(text=np.array(values)) if isinstance(values[0], str) else Column(np.array(values, dtype=float))
        for name, values in cells.items()
    }
    rows = len(next(iter(cells.values())))
    return Table(columns, np.full(rows, "in/d.csv", dtype=object), np.arange(rows) + 2, {}, **(roles or {}))


def record(data, *used):
    return identity.record(data, ["y"], used, "density")


def pairs(old, new):
    return np.transpose(identity.pair(old, new)).tolist()


def simulated(rows=500, seed=0):
    rng = np.random.default_rng(seed)
    return table(n=np.arange(rows), y=rng.integers(2, size=rows), g=rng.choice(["a", "b"], rows), x=rng.random(rows))


def test_a_value_has_one_digest_however_it_is_held():
    numbers, labels = table(y=[308, 1.5, -0.0, np.nan]), table(y=["308", "1.5", "0", ""])
    assert record(numbers).digests == record(labels).digests
    assert identity.label_keys(["a"])[0] == identity.label_keys(["a", "a much longer label"])[0]
    assert len(set(identity.label_keys(["7", "007", "7.0", "ab", "ba", "a", "", "nan", "e", "1-1"]))) == 10


def test_digests_are_those_that_stored_baselines_hold():
    """0xE220A8397B1DCDAF is SplitMix64's first output from the seed 0; the rest pins the stored format."""
    assert identity.label_keys(["0"])[0] == 0xE220A8397B1DCDAF
    assert identity.label_keys(["north"])[0] == 0xA0DB51BCDEB4C677
    assert identity.row_keys(table(y=[1, 1]), ["y"]).tolist() == [0x30894ACFC0431D79, 0xD89AA2EFBCBF5DCE]


def test_order_and_unused_columns_do_not_matter():
    data, order = simulated(), np.random.default_rng(1).permutation(500)
    shuffled = data.take(order)
    old, new = identity.pair(record(data, "g"), record(shuffled, "g"))
    np.testing.assert_array_equal(order[new], np.arange(500))
    old, new = identity.pair(record(data, "g"), record(shuffled.with_columns({"x": Column(np.zeros(500))}), "g"))
    assert len(set(old)) == len(set(new)) == 500
    for name in ("y", "g"):
        np.testing.assert_array_equal(data.column(name).labels[old], shuffled.column(name).labels[new])


def test_revised_rows_are_left_out():
    roles = {"id": ("key",)}
    old = table(roles, key=["a", "b", "c", "d"], y=[1, 2, 3, 4], x=[0, 0, 0, 0])
    new = table(roles, key=["e", "c", "b", "a"], y=[4, 3, 9, 1], x=[0, 5, 0, 0])
    assert pairs(record(old), record(new)) == [[0, 3], [2, 1]]
    assert pairs(record(old), record(new, "x")) == [[0, 3]]


def test_series_and_time_identify_rows():
    roles = {"series": "s", "time": "t"}
    old, new = table(roles, s=["a", "b"], t=[1, 1], y=[5, 5]), table(roles, s=["b", "a"], t=[1, 2], y=[5, 5])
    assert pairs(record(old), record(new)) == [[1, 0]]


def test_equal_rows_pair_as_a_multiset():
    assert pairs(record(table(y=[1, 1, 1, 2])), record(table(y=[2, 2, 1, 1]))) == [[0, 2], [1, 3], [3, 0]]


def test_a_test_row_never_pairs_with_a_training_row():
    files = np.array(["d.csv", "test.csv"], dtype=object)
    old, new = (replace(table(y=[1, 1], note=notes), files=files) for notes in (["a", "b"], ["b", "a"]))
    assert pairs(record(old), record(new)) == [[0, 0], [1, 1]]


def test_unused_columns_are_kept_within_a_budget():
    rng = np.random.default_rng(0)
    stored = record(table(y=rng.random(20_000), **{f"x{at}": rng.random(20_000) for at in range(6)}), "x5")
    assert list(stored.digests) == ["y", "x5", "x0", "x1"]
    assert (stored.file, stored.used) == ("d.csv", ("y", "x5"))


def test_a_damaged_digest_is_an_input_error():
    whole = record(table(y=[1, 2]))
    for digest in ("!", "AAAA", record(table(y=[1, 2, 3])).digests["y"]):
        with pytest.raises(InputError, match="damaged"):
            identity.pair(whole.model_copy(update={"digests": {"y": digest}}), whole)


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
