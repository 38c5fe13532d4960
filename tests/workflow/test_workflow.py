"""The workflow file: what it may say, where each thing stands, and how a fault is told."""

import random
from pathlib import Path

import jsonschema
import pytest
import yaml

from bayeswf.core.errors import InputError
from bayeswf.evaluate.checks.fake_data import FakeData
from bayeswf.evaluate.checks.sbc import Sbc
from bayeswf.evaluate.validation.kfold import Kfold
from bayeswf.evaluate.validation.lgo import Lgo
from bayeswf.evaluate.validation.loo import Loo
from bayeswf.evaluate.validation.waic import Waic
from bayeswf.models.statements.formulas import families
from bayeswf.run.vocabulary import VOCABULARY
from bayeswf.workflow.load import load_workflow
from bayeswf.workflow.schema import json_schema

SMALL = "data: d.csv\nmodels:\n  a:\n    formula: y ~ x\n"
LARGE = """\
data: {path: d.csv, time: t, id: key, categorical: [g, h], missing: drop}
seed: 7
sampling: {draws: 500, target_accept: 0.9}
x-shared: &shared
  formula: y ~ x
  family: student_t
  group: g
  pooling: partial
models:
  first:
    <<: *shared
    hypotheses: b_x > 0
    checks: sbc
  second:
    <<: *shared
    formula:
      - y ~ x
      - sigma ~ x
    group: null
    pooling: null
    priors: {b: "normal(0, 1)"}
  growth:
    model: |

      k ~ half_normal(1)
      y ~ normal(N, 1)
    ode:
      states:
        N: {initial: 0, rate: -k * N}
      doses: {state: N, amount: dose}
checks:
  - fake_data: {truth: {k: 1}, required: true}
  - prior_predictive: {range: [0, .inf]}
validation:
  - loo
  - kfold:
      metrics: rmse
      k: 5
gate:
  best: first
  hypotheses: {first: {b_x > 0: 0.95}}
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft202012Validator.check_schema(schema := json_schema(VOCABULARY))
    return jsonschema.Draft202012Validator(schema)


def load(content):
    Path("w.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_workflow(Path("w.yaml"), VOCABULARY)


def refusal(content):
    with pytest.raises(InputError) as caught:
        load(content)
    return caught.value


def test_shorthands_and_merges(validator):
    workflow = load(LARGE)
    first, second, growth = workflow.models.values()
    assert workflow.data.id == ("key",)
    assert (first.formula, first.group, first.hypotheses, first.checks) == (("y ~ x",), "g", ("b_x > 0",), (Sbc(),))
    assert (second.formula, second.family, second.group) == (("y ~ x", "sigma ~ x"), "student_t", None)
    assert (growth.ode.states["N"].initial, growth.ode.doses[0].amount) == ("0", "dose")
    assert workflow.checks[0] == FakeData(truth={"k": 1}, required=True)
    assert workflow.checks[1].range == (0, float("inf"))
    assert workflow.validation == (Loo(), Kfold(k=5, metrics=("rmse",)))
    validator.validate(yaml.safe_load(LARGE))


@pytest.mark.parametrize(
    ("text", "methods"),
    [
        ("", (Loo(),)),
        ("priors:\nchecks:\nsampling:\ngate:", (Loo(),)),
        ("validation: waic", (Waic(),)),
        ("validation: none", ()),
        ("validation: [none]", ()),
        ("validation: {lgo: {group: g}}", (Lgo(group="g"),)),
        ("validation:\n  kfold: {k: 3}\n  loo:", (Kfold(k=3), Loo())),
        ("validation:\n  - waic:\n  - loo: {repair: no}", (Waic(), Loo(repair=False))),
    ],
)
def test_ways_to_name_methods(text, methods, validator):
    assert load(SMALL + text).validation == methods
    validator.validate(yaml.safe_load(SMALL + text))


def test_the_key_alone_gives_a_value_its_type():
    workflow = load(
        "data: {path: 1e3, categorical: [no, 007, null, 1:30], sheet: 2024-01-01}\nseed: 010\n"
        "sampling: {draws: 2e3, target_accept: 9e-1}\ngate: {best: null}\n"
        "models: {null: {formula: y ~ 1}, 2024: {formula: y ~ 1, was: on}, 1.10: {formula: y ~ 1}}"
    )
    assert (workflow.data.path, workflow.data.sheet) == ("1e3", "2024-01-01")
    assert workflow.data.categorical == ("no", "007", "null", "1:30")
    assert (workflow.seed, workflow.sampling.draws, workflow.sampling.target_accept) == (10, 2000, 0.9)
    assert list(workflow.models) == ["null", "2024", "1.10"]
    assert (workflow.gate.best, workflow.models["2024"].was) == ("null", "on")


@pytest.mark.parametrize(
    ("keys", "start"),
    [
        (("models", "second"), "second:"),
        (("models", "second", "formula", 1), "- sigma ~ x"),
        (("models", "first", "formula", 0), "formula: y ~ x"),
        (("models", "first", "checks", "sbc"), "checks: sbc"),
        (("checks", "prior_predictive", "range"), "- prior_predictive"),
        (("validation", "loo", "repair"), "- loo"),
        (("validation", "kfold", "k"), "k: 5"),
    ],
)
def test_places(keys, start):
    assert LARGE.splitlines()[load(LARGE).place(*keys).line - 1].strip().startswith(start)


def test_a_statement_is_found_below_the_place_of_its_block():
    workflow = load(LARGE)
    for at, statement in enumerate(workflow.models["growth"].model.splitlines()):
        assert LARGE.splitlines()[workflow.place("models", "growth", "model").below(at).line - 1].strip() == statement


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding):
    assert load(LARGE.replace("\n", "\r\n").encode(encoding)) == load(LARGE)


SCHEMA_SEES = [
    ("    famliy: normal", 5, "(models.a.famliy): Unknown key 'famliy'.\nDid you mean 'family'?"),
    ("    model: y ~ normal(0, 1)", 3, "and this has formula and model"),
    ("sampler: {draws: 10}", 5, "Did you mean 'sampling'? A key that only holds anchors must start with x-."),
    ("  b: {family: normal}", 5, "and this has none"),
    ("  b: y ~ x", 5, "after 'formula:'"),
    ("    pooling: partal", 5, "Did you mean 'partial'?"),
    ("validation:\n  - loo\n  - k_fold", 7, "Unknown validation method 'k_fold'.\nDid you mean 'kfold'?"),
    ("validation:\n  - kfold:\n    k: 5", 7, "Indent it further"),
    ("validation:\n  - kfold: 5", 6, "Write kfold: {metrics: ..., by: ..., k: ..."),
    ("validation:\n  - loo\n  - kfold: {k: 1}", 7, "(validation.kfold.k): 'k' must be at least 2, not '1'."),
    ("validation:\n  - loo\n  - lgo", 7, "(validation.lgo): The key 'group' is missing."),
    ("validation: {loo: {metrics: [rmse, mea]}}", 5, "Did you mean 'mae'?"),
    ("validation: {waic: {name: loo}}", 5, "not options of waic"),
    ("validation: [loo, none]", 5, "none alone"),
    ("validation:", 5, "Name one or more methods"),
    ("checks: {fake_data: {truth: {a: big}}}", 5, "(checks.fake_data.truth.a): 'a' must be a number, not 'big'."),
    ("checks: {fake_data: {truth: postrior}}", 5, "Did you mean 'posterior'?"),
    ("checks: {fake_data: {repeats: 1000000}}", 5, "at most 1,000"),
    ("checks: {sbc: {simulations: 1000000}}", 5, "at most 10,000"),
    ("sampling:\n  draws: 1000000000000", 6, "at most 100,000"),
    ("sampling:\n  chains: 2.5", 6, "a whole number"),
    ("sampling:\n  chains: 999", 6, "at most 64"),
    ("sampling:\n  target_accept: 95", 6, "below 1"),
    ("".join(f"  m{at}: {{formula: y ~ 1}}\n" for at in range(100)), 2, "at most 100 entries"),
]
LOADER_SEES = [
    ("  a:\n    formula: y ~ 1", 5, "The key 'a' is given twice, first on line 3."),
    ("    priors: {Intercept: normal(10, 25)}", 5, "cuts Intercept short at 'normal(10'"),
    ("    hypotheses: [max(a, b) > 0]", 5, "cuts hypotheses short"),
    ("    family:", 5, "'family' has no value"),
    ("  b:\n    formula: `a b` ~ x", 6, "put quotes round"),
    ('  b:\n    formula: "y ~ x\nseed: 1', 6, "quoted"),
    ("\tseed: 1", 5, "not tabs"),
    ("seed:\xa01\ngate:", 5, "no-break space"),
    ("seed: !!python/object/apply:os.getpid []", 5, "no YAML tag"),
    ('seed: "\\ud800"', 5, "no character"),
    ("    pooling: none", 5, "needs a group"),
    ("    group: g", 5, "needs 'pooling'"),
    ("  b:\n    model: y ~ normal(0, 1)\n    family: normal", 7, "only to a model with a formula"),
    ("  b:\n    model: y ~ normal(N, 1)\n    ode: {states: {N: {initial: 1, rate: 0}}}", 7, "data.time"),
    ("  A: {formula: y ~ 1}", 5, "'a' and 'A' differ only in letter case"),
    ("    prior_probability: 1\n  b: {formula: y ~ 1}", 5, "leave nothing"),
    ("sampling: {chains: 64, draws: 1e5}", 5, "1,000,000 in all"),
    ("validation:\n  - kfold\n  - kfold: {k: 5}", 7, "'kfold' is named twice"),
    ("validation: {kfold: {k: 5, folds: f}}", 5, "'k' has no meaning"),
    ("validation: {lfo: {min_history: 5, last: 5}}", 5, "both set the first origin"),
    ("checks: {prior_predictive: {range: [5, 1]}}", 5, "low below high"),
    ("gate:\n  best: b", 6, "There is no model 'b'.\nThe choices are: a."),
    ("gate:\n  hypotheses:\n    b: {x > 0: 0.9}", 7, "There is no model 'b'"),
    ("gate: {max_loss: nan}", 5, "a finite number"),
    ("validation: none\ngate: {best: a}", 6, "needs a ranking"),
]


@pytest.mark.parametrize(("text", "line", "said"), SCHEMA_SEES + LOADER_SEES, ids=lambda value: str(value)[:30])
def test_a_fault_is_told_with_its_line(text, line, said):
    error = refusal(SMALL + text)
    assert said in str(error)
    assert (error.place.file, error.place.line) == ("w.yaml", line)


def test_the_schema_lists_the_families_and_links_that_exist():
    keys = json_schema(VOCABULARY)["$defs"]["ModelSpec"]["properties"]
    assert tuple(set(keys[key]["anyOf"][0]["enum"]) for key in ("family", "link")) == (
        set(families.FAMILIES),
        set(families.LINKS),
    )


def test_the_schema_refuses_what_it_can_see(validator):
    assert [text for text, _, _ in SCHEMA_SEES if validator.is_valid(yaml.safe_load(SMALL + text))] == []
    assert not validator.is_valid(yaml.safe_load(SMALL + "    family: gausian"))


@pytest.mark.parametrize(
    "name", ["../up", "a/b", "a\\b", "..", ".hidden", "a.", "NUL", "c:", "-x", "a\n", "", "m" * 61]
)
def test_a_model_name_must_be_safe_as_a_file_name(name):
    assert "cannot serve as a file name" in str(
        refusal(yaml.dump({"data": "d", "models": {name: {"formula": "y ~ 1"}}}))
    )


def test_files_that_are_no_workflow():
    for content in ("", "x,y\n1,2\n", "- a"):
        assert "not a workflow" in str(refusal(content))
    assert str(refusal("data: d.csv")) == "w.yaml, line 1: The key 'models' is missing."
    assert "line 5: This is not plain UTF-8" in str(refusal((SMALL + "# café au lait").encode("cp1252")))
    with pytest.raises(InputError, match="No such file"):
        load_workflow(Path("absent.yaml"), VOCABULARY)


def doubling(step):
    return "x-0: &a0 {k: v}\n" + "".join(f"x-{n + 1}: &a{n + 1} {step.replace('@', f'*a{n}')}\n" for n in range(12))


@pytest.mark.parametrize(
    ("bomb", "said"),
    [
        (doubling("[@, @, @, @, @, @, @, @, @]"), "aliases written out"),
        (doubling("{<<: [@, @, @, @, @, @, @, @, @]}"), "aliases written out"),
        ("x-a: &a [*a]", "aliases written out"),
        ("x-a: &a {<<: *a}", "aliases written out"),
        ("x-a: &a " + "y" * 20_000 + "\nx-b: [" + "*a, " * 100 + "]", "aliases written out"),
        ("x-a: " + "[" * 100_000, "nested 20 deep"),
        ("x-a:\n" + "- " * 100_000, "nested 20 deep"),
        ("#" * 300_000, "250,000 bytes"),
    ],
    ids=range(8),
)
def test_bombs_meet_a_stated_limit(bomb, said):
    assert said in str(refusal(SMALL + bomb))


def test_any_damage_gives_a_workflow_or_a_located_error():
    rng, outcomes = random.Random(1), set()
    words = ["null", "[]", "{}", "[[a]]", "{a: b}", "none", "1e999", "-1", "''", "*shared", "name", "checks", "loo"]
    pieces = [*":-[]{},&*!|>'\"#%?\\\n\t `\0", "<<: ", "---\n", *words]
    for _ in range(500):
        lines = LARGE.splitlines()
        for at in rng.sample(range(len(lines)), rng.randint(1, 2)):
            line, cut = lines[at], rng.randint(0, len(lines[at]))
            key, _, value = line.rpartition(": ")
            closing = "}" * value.count("}")
            spliced = line[:cut] + rng.choice(pieces) + line[cut + rng.randrange(3) :]
            lines[at] = rng.choice(["", rng.choice(lines), f"{key}: {rng.choice(words)}{closing}", spliced])
        try:
            outcomes.add(bool(load("\n".join(lines)).models))
        except InputError as error:
            assert error.place.file == "w.yaml"
            assert 1 <= error.place.line <= len(lines) + 4
            outcomes.add(False)
    assert outcomes == {True, False}
