"""results.json is committed, so a reader who has it, and bayeswf's source, must not be able to get cells out of it."""

import itertools
import json
import re

import modelling
import numpy as np
import pytest
from paths import FIXTURES

import bayeswf
from bayeswf.core.table import Column, Table
from bayeswf.store import digests, identity
from bayeswf.store.results_file import to_json

ROWS = 60
FORMAT_1 = FIXTURES / "format-1" / "run"
DOMAINS = {"age": np.arange(18, 91), "salary": np.arange(20_000, 200_000, 100), "smoker": np.arange(2)}
DOMAINS |= {"ward": np.arange(7001, 7007), "diagnosis": np.arange(900, 910)}


def patients():
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(domain, ROWS) for name, domain in DOMAINS.items()}
    columns["smoker"] = np.isin(np.arange(ROWS), [11, 40]).astype(int)
    pressure = (100 + 0.5 * columns["age"] + rng.normal(0, 5, ROWS)).round(1)
    pressure[7] = 233.3  # an outlier, which findings and troubles name
    return columns | {"patient": [f"mrn-{4100 + row}" for row in range(ROWS)], "y": pressure}


def keys_of(values):
    return identity.cell_keys(Column(np.asarray(values, dtype=float))) & np.uint64(0xFFFFFFFF)


def leaves(value):
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from leaves(member)
    else:
        yield value


def recovered(content, rows, domains):
    """The columns that some array of the file gives away row by row, as values or as any key that bayeswf makes."""
    arrays = [np.array(leaf) for leaf in leaves(content) if isinstance(leaf, list) and len(leaf) == rows]
    for text in (leaf for leaf in leaves(content) if isinstance(leaf, str)):
        try:
            arrays.append(digests.unpack(text, rows))
        except bayeswf.InputError:
            continue
    arrays = [each for each in arrays if each.ndim == 1 and each.dtype.kind in "iu" and (np.diff(each) != 1).any()]
    found = {}
    for name, domain in domains.items():
        cells = {name: keys_of(domain)}
        for keys in (domain, cells[name], digests.response_keys(cells, [name]), digests.id_keys(cells, [name])):
            value_of = dict(zip(keys.tolist(), domain.tolist(), strict=True))
            for array in arrays:
                if all(key in value_of for key in array.tolist()):
                    found.setdefault(name, []).append([value_of[key] for key in array.tolist()])
    return found


@pytest.fixture(scope="module", params=[{"id": "patient"}, {}], ids=["id", "no id"])
def saved(request, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("run"), {"m": {"formula": "y ~ age + salary + smoker"}}
    methods = ["loo", {"kfold": {"k": 2}}, {"lgo": {"group": "ward"}}]
    path = modelling.write(folder, patients(), models, request.param, validation=methods, sampling={"chains": 2})
    bayeswf.run_workflow(path, out=folder / "run")
    return folder / "run"


def test_enumeration_recovers_no_cell(saved):
    text = (saved / "results.json").read_text()
    content, truth = json.loads(text), patients()
    found = recovered(content, ROWS, DOMAINS | {"y": (np.arange(500, 3000) / 10)})
    assert found.keys() <= {"y"}
    (responses,) = found["y"]
    assert np.count_nonzero(responses == truth["y"]) <= 5  # they are listed, but in no row's order
    assert "line 9" in text
    assert not re.search(r"mrn-|diagnosis|233\.3\b", text)
    assert not {"members", "split"} & {key for each in content["validation"].values() for key in each}


def test_the_same_search_reads_a_file_of_format_1():
    content = json.loads((FORMAT_1 / "results.json").read_text())
    assert [11.4, 10.0] in [found[:2] for found in recovered(content, 12, {"height": np.arange(300) / 10})["height"]]
    migrated = to_json(bayeswf.load_results(FORMAT_1))
    assert not recovered(json.loads(migrated), 12, {"height": np.arange(300) / 10})
    assert "height=" not in migrated


def test_a_rare_flag_cannot_be_found_by_trying_every_column(saved):
    """Even by someone who knows each row's response."""
    data = bayeswf.load_results(saved).data
    cells = digests.cells_of(data)
    assert digests.block_digests(digests.covered(data, "smoker", cells), data.blocks) == data.digests["smoker"]
    stored = {digest for column in data.digests.values() for digest in column}
    responses = digests.response_keys(cells, ["y"])
    for smokers in itertools.combinations(range(ROWS), 2):
        guess = keys_of(np.isin(np.arange(ROWS), smokers))
        for parts in ([guess], [guess, responses]):
            assert stored.isdisjoint(digests.block_digests(identity.combined(parts), data.blocks))


def record(**columns):
    rows = len(columns["y"])
    cells = {name: Column(np.asarray(values, dtype=float)) for name, values in columns.items()}
    table = Table(cells, np.full(rows, "data.csv", dtype=object), np.arange(rows) + 2, {})
    return digests.record(table, ["y"], list(columns), "density")


def test_what_is_guessable_is_left_out():
    rng, rows = np.random.default_rng(0), np.arange(200)
    in_order = record(y=np.sort(rng.normal(size=200)), x=rng.normal(size=200))
    assert not in_order.values
    designed = record(y=rng.normal(size=200), dose=rows % 10, block=rows // 20, constant=0 * rows, day=rows)
    assert designed.values
    assert not designed.varied
    tiny = record(y=[0, 1, 1, 0, 1], x=[3, 1, 4, 1, 5])
    assert (tiny.values, tiny.order, list(tiny.digests)) == ("", "", [digests.RESPONSES, digests.SORTED])


def test_a_run_folder_keeps_the_rest_and_ignores_that_of_another_run(saved, tmp_path):
    assert len(bayeswf.load_results(saved).validation["kfold"].split) == ROWS
    (tmp_path / "rows.json").write_bytes((saved / "rows.json").read_bytes())
    (tmp_path / "results.json").write_bytes((saved / "results.json").read_bytes() + b" ")
    assert not bayeswf.load_results(tmp_path).data.cells
