"""The terms `s()` and `t2()` as normal coefficients on the columns of a spline, as brms writes them."""

from dataclasses import replace

from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, Tilde, call, label, product, total
from bayeswf.models.statements.formulas.predictor import WIDTH, PredictorWriter
from bayeswf.models.statements.structure.splines import Spline


@record
class Curve:
    """One of a term's functions. `names` run from its own to the term's, and `indicator` picks its level's rows."""

    names: tuple[str, ...]
    indicator: tuple[Expr, ...] = ()

    def keys(self, kind: str) -> list[str]:
        return [*(f"{kind}_{name}" for name in self.names), kind]


def curves_of(predictor: PredictorWriter, term: Call) -> list[Curve]:
    """One for each level of a categorical `by`, or else one. A name leaves out the options: `s(x):soil[clay]`."""
    plain, by = label(replace(term, keywords=())), dict(term.keywords).get("by")
    if by is None:
        return [Curve((plain, label(term)))]
    names = (f"{plain}:{label(by)}", label(term), plain)
    if (factor := predictor.factor(by)) is None:
        return [Curve(names)]
    if not isinstance(factor, Name):
        raise InputError(f"A categorical by= must be a column, not '{label(factor)}'.", predictor.place)
    levels = predictor.table.column(factor.id, predictor.place).present
    return [Curve((f"{names[0]}[{level}]", *names), (call("==", factor, Text(level)),)) for level in levels]


def check_numeric(predictor: PredictorWriter, term: Call) -> None:
    for variable in term.args:
        if isinstance(variable, Name) and predictor.table.column(variable.id, predictor.place).is_factor:
            cause = f"'{label(term)}' needs numbers, and '{variable.id}' holds labels."
            raise InputError(cause, predictor.place, f"For a curve for each label, write by={variable.id}.")


def write_smooth(predictor: PredictorWriter, term: Call) -> list[Expr]:
    Spline.read(term, predictor.place)
    check_numeric(predictor, term)
    curves = curves_of(predictor, term)
    if curves[0].indicator:  # all the levels share one centred basis
        term = replace(term, keywords=tuple(pair for pair in term.keywords if pair[0] != "by"))
    spline = Spline.read(term, predictor.place)
    predictor.check_width(len(curves) * spline.width)
    columns = [replace(term, keywords=(*term.keywords, ("column", Number(k + 1.0)))) for k in range(spline.width)]
    addends: list[Expr] = []
    for curve in curves:
        coefficients = _coefficients(predictor, curve, spline.widths, columns)
        products = [product(pair) for pair in zip(coefficients, columns, strict=True)]
        addends += [product([*curve.indicator, total(products)])] if curve.indicator else products
    return addends


def _coefficients(predictor: PredictorWriter, curve: Curve, widths: list[int], columns: list[Call]) -> list[Name]:
    """One for each column. A set's first column is its largest, and so sets the scale of its default prior."""
    flat, *penalised = widths
    prefix, stem, found = predictor.prefix, curve.names[0], list[Name]()

    def plausible_size() -> Expr:
        return call("rounded", call("/", call("*", WIDTH, predictor.unit), call("spread", columns[len(found)])))

    for number in range(1, flat + 1):
        name = Name(f"{prefix}b_{stem}" + (f"[{number}]" if flat > 1 else ""))
        predictor.add_prior(name, curve.keys("b"), call("normal", 0, plausible_size()))
        found.append(name)
    for number, width in enumerate(penalised, 1):
        suffix = f"[{number}]" if len(penalised) > 1 else ""
        sd, keys = Name(f"{prefix}sds_{stem}{suffix}"), dict.fromkeys([f"sds_{stem}{suffix}", *curve.keys("sds")])
        predictor.add_prior(sd, list(keys), call("half_student_t", 3, plausible_size()), "positive")
        vector = f"{prefix}s_{stem}{suffix}"
        predictor.add(Tilde((Name(vector, (call(":", 1, width),)),), call("normal", 0, sd), predictor.place, key=""))
        found += [Name(vector, (Number(position + 1.0),)) for position in range(width)]
    return found
