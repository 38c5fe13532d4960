"""Parsing, printing and evaluating expressions."""

import random

import numpy as np
import pytest

from bayeswf.core.errors import InputError, Place
from bayeswf.language.evaluate import statistic
from bayeswf.language.parse import parse_expression, parse_statements
from bayeswf.language.syntax import Call, Name, Number, call, statement_text, unparse

HERE = Place("w.yaml", 10)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1/50", 0.02),
        ("-2^2", -4),
        ("2 ** 3 ^ 2", 512),
        ("2^-1", 0.5),
        ("8 / 4 / 2 - 1 - 1", -1),
        ("1e1 + 1E+1 + .5", 20.5),
        ("1 < 2 < 3", 1),
        ("3 > 2 > 2", 0),
        ("not 1 > 2 and (0 or 2 == 2)", 1),
        ("where(0, 1, max(2, 5, 3))", 5),
        ("inv_logit(logit(0.3)) + Phi(0)", 0.8),
        ("sum(x >= 2) + quantile(x, 0.5) + max(x) + sd(x)", 8),
    ],
)
def test_values(text, value):
    assert statistic(parse_expression(text, HERE), {"x": np.array([[1.0], [2], [3]])}, HERE) == pytest.approx([value])


def random_tree(rng, depth):
    if depth == 0:
        return rng.choice(
            [Number(2.5), Number(-3), Name("x"), Name("odd `name`"), Name("and"), Name("a", (Name("g"),))]
        )
    parts = [random_tree(rng, rng.randrange(depth)) for _ in range(3)]
    match rng.choice(["+", "-", "*", "/", "^", "<", "&", "|", "not", "exp"]):
        case "+":
            return Call("+", (parts[0], call("neg", parts[1]), parts[2]))
        case "-":
            return parts[0] if isinstance(parts[0], Number) else call("neg", parts[0])
        case "not" | "exp" as function:
            return call(function, parts[0])
        case symbol:
            return call(symbol, *parts[:2])


def test_printing_and_parsing_are_inverses():
    rng = random.Random(1)
    for _ in range(500):
        tree = random_tree(rng, 4)
        assert parse_expression(unparse(tree), HERE) == tree


def test_statements_run_on_inside_brackets_and_round_operators():
    text = "# priors\na ~ normal(0,  # centre\n  1);\n\nmu = a +\n  x\n  - 2\n`y #1` ~ normal(mu, 1)"
    statements = parse_statements(text, HERE)
    assert list(map(statement_text, statements)) == ["a ~ normal(0, 1)", "mu = a + x - 2", "`y #1` ~ normal(mu, 1)"]
    assert [statement.place.line for statement in statements] == [11, 14, 17]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a ~ normal(0, 1\nb ~ normal(0, 1)", 10, "ends too early"),
        ("a ~ normal(0, 1)\nmu = a x", 11, "from 'x' on"),
        ("a ~ normal(0, 1)\nnormal(0, 1)", 11, "not a statement"),
        ("a = 1e999", 10, "too large"),
        ("a = " + "exp(" * 500 + "1" + ")" * 500, 10, "nested more than"),
        ("a = " + "x + " * 30_000 + "1", 10, "longer than the limit"),
    ],
    ids=range(6),
)
def test_errors_name_their_line(text, line, words):
    with pytest.raises(InputError, match=words) as error:
        parse_statements(text, HERE)
    assert error.value.place.line == line


def test_chained_comparisons_cannot_double_a_tree_without_bound():
    with pytest.raises(InputError, match="too large"):
        parse_expression("(1 < " * 25 + "x" + " < 2)" * 25, HERE)
