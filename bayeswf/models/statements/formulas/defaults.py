"""How large a coefficient can plausibly be, as an expression of the training rows. Default priors are scaled by it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice

from bayeswf.core.records import record
from bayeswf.language.syntax import Expr, call, names, product, total
from bayeswf.models.statements.formulas.terms import Term, is_wide
from bayeswf.models.statements.structure.structure import without_contrast

_MOST_RELATIVES = 12  # held fixed in a variable's spread. With more, its plain SD serves and keeps the prior short
_MOST_INTERACTIONS = 8  # that widen the prior of an interaction of three or more variables


@record(eq=False)
class Coefficient:
    """What one coefficient multiplies: numeric `values`, within the levels of `index`. `suffix` numbers a basis."""

    term: Term
    values: tuple[Expr, ...]
    index: tuple[Expr, ...]
    suffix: str = ""

    @cached_property
    def variables(self) -> frozenset[Expr]:
        return frozenset([*self.values, *map(without_contrast, self.index)])

    @cached_property
    def contrasts(self) -> frozenset[Expr]:
        return frozenset(inner for item in self.index if (inner := without_contrast(item)) is not item)


class Sizes:
    """The sizes of one predictor's coefficients. `unit` is a large change in the predictor."""

    def __init__(self, coefficients: Sequence[Coefficient], unit: Expr) -> None:
        self.unit = unit
        self.slopes = [item for item in coefficients if item.values]
        self.level = next((item for item in coefficients if not item.values and not item.contrasts), None)
        self._holding: dict[Expr, list[Coefficient]] = defaultdict(list)
        self._reading: dict[str, list[Expr]] = defaultdict(list)
        for item in self.slopes:
            for variable in item.variables:
                self._holding[variable].append(item)
        values = dict.fromkeys(value for item in self.slopes for value in item.values)
        plain = dict.fromkeys(value for value in values if not is_wide(value))
        for value in plain:
            for column in names(value):
                self._reading[column].append(value)
        self._relatives = {value: self._related(value) if value in plain else [] for value in values}

    def _related(self, value: Expr) -> list[Expr]:
        """The other variables made from the same columns, such as x^2 for x, or x * z and z for x."""
        found = {value: None}
        for _ in range(2):  # those that share a column with it, and then with one of them
            for column in [column for each in found for column in names(each)]:
                found |= dict.fromkeys(self._reading[column][: _MOST_RELATIVES + 2])  # enough to show too many
            if len(found) > _MOST_RELATIVES + 1:
                return []
        return list(found)[1:]

    def _own(self, item: Coefficient) -> Expr:
        """What moves the predictor by one unit for one SD of each variable, once its relatives are held fixed."""
        spreads = [call("spread", value, *self._relatives[value]) for value in item.values]
        return call("/", self.unit, product(spreads)) if spreads else self.unit

    def _shifting(self, item: Coefficient) -> Iterator[Coefficient]:
        """The slopes that `item` must make up for, since it is the effect where their other variables are 0."""
        if item is self.level:
            return (other for other in self.slopes if other.contrasts <= item.variables)
        candidates = min((self._holding[variable] for variable in item.variables), key=len, default=[])
        return (
            other
            for other in candidates
            if item.variables < other.variables
            and len(item.values) < len(other.values)
            and other.contrasts <= item.variables
        )

    def of(self, item: Coefficient, centred: Collection[Coefficient] = ()) -> Expr:
        """The size of `item`, whose prior already follows the `centred` slopes."""
        most = _MOST_INTERACTIONS if len(item.term) > 2 and item is not self.level else None
        others = islice((other for other in self._shifting(item) if other not in centred), most)
        sizes = [self._own(item)]
        for other in others:
            means = [call("mean", value) for value in other.values if value not in item.values]
            sizes.append(product([self._own(other), *means]))
        return call("sqrt", total([call("^", size, 2) for size in sizes])) if len(sizes) > 1 else sizes[0]

    def middle(self, item: Coefficient) -> Expr:
        """The mean of what a slope multiplies; rounded, unless the slope can be so large that the digits matter."""
        simple = len(item.values) == 1 and not self._relatives[item.values[0]] and not any(self._shifting(item))
        return call("centre" if simple else "mean", product(item.values))
