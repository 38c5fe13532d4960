"""After any edit, a run that reuses stored scores and checks says just what a run that reuses nothing does."""

import numpy as np
import pytest
from modelling import write

from bayeswf.core.errors import InputError
from bayeswf.run.runner import RunOptions, prepare, run

LINE = "a ~ normal(0, 2)\nb ~ normal(0, 2)\ns ~ half_normal(1)\ny ~ normal(a + b * x, s)"
ROWS = np.arange(30)
COLUMNS = {
    "name": [f"row{at}" for at in ROWS],
    "x": np.linspace(-1, 1, 30),
    "y": np.sin(ROWS) / 4 + 9 * (ROWS == 7),  # an outlier, so that findings name its line
    "v": ROWS + 100.5,
    "w": ROWS % 3 + 200.5,
}
EDITS = {
    "lines move": ("data.csv", "\nrow2,", "\n\nrow2,"),
    "the file is renamed": ("workflow.yaml", "data.csv", "copy.csv"),
    "a row is renamed": ("data.csv", "row7,", "odd,"),
    "rows are named no more": ("workflow.yaml", "  id: name\n", ""),
    "two columns swap names": ("data.csv", "v,w", "w,v"),
    "a cell that no model reads": ("data.csv", "107.5", "9000"),
    "a method's option": ("workflow.yaml", "k: 2", "k: 3"),
    "a check's option": ("workflow.yaml", "required: false", "required: true"),
    "a statistic": ("workflow.yaml", "mean(y * v", "max(y * v"),
    "a hypothesis": ("workflow.yaml", "> 0.2", "> 0.3"),
}


def findings_and_numbers(path, reuse):
    return run(prepare(path), RunOptions(reuse=reuse)).results.model_dump_json(indent=1).splitlines()


@pytest.mark.parametrize("edit", EDITS)
def test_nothing_stale_is_reused(tmp_path, edit):
    path = write(
        tmp_path,
        COLUMNS,
        {"m": {"model": LINE, "hypotheses": ["a > 0.2"]}},
        {"id": "name"},
        validation=["waic", {"kfold": {"k": 2}}],
        checks=[{"posterior_predictive": {"statistics": {"mixed": "mean(y * v / w)"}, "required": False}}],
        sampling={"chains": 2},
    )
    (tmp_path / "copy.csv").write_text((tmp_path / "data.csv").read_text())
    before = findings_and_numbers(path, reuse=True)
    file, old, new = EDITS[edit]
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert findings_and_numbers(path, reuse=True) == findings_and_numbers(path, reuse=False) != before


@pytest.mark.parametrize("quantity", ["a * mean(v)", "a * mean(x)", "mean(a * v)"])
def test_a_hypothesis_reads_data_through_a_derived_quantity(tmp_path, quantity):
    with pytest.raises(InputError, match="under derived"):
        prepare(write(tmp_path, COLUMNS, {"m": {"model": LINE, "hypotheses": [f"{quantity} > 20"]}}))
    model = {"model": LINE, "derived": {"d": quantity}, "hypotheses": ["d > 20"]}
    first, second = (
        prepare(write(tmp_path, COLUMNS | dict.fromkeys("xv", ROWS + shift), {"m": model})) for shift in (0, 1)
    )
    assert first.study.models["m"].fingerprint != second.study.models["m"].fingerprint
