"""Which variables each statement depends on, and so which terms of the density are likelihood and which are priors."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from bayeswf.core.records import record
from bayeswf.models.stan import syntax
from bayeswf.models.stan.syntax import DATA, GENERATED, MODEL, PARAMETERS, TRANSFORMED, TRANSFORMED_DATA, Statement

SUMMARIES = ("mean", "sd", "variance", "min", "max")  # of the data, as priors and centring use them
_SIZES = ("size", "rows", "cols", "num_elements", "dims")
_DENSITY = re.compile(r"(\w+)_lu?p([dm])f")
_CDF = re.compile(r"\w+_(lcdf|lccdf|cdf)")
_DISCRETE = re.compile(
    r"(bernoulli|binomial|beta_binomial|beta_neg_binomial|hypergeometric|categorical|discrete_range|ordered_logistic|"
    r"ordered_probit|neg_binomial|poisson|multinomial|dirichlet_multinomial|yule_simon)(_2)?(_log|_logit)?(_glm)?"
)


@record
class Law:
    """A density as a term uses it: `variate ~ family(...)`."""

    family: str
    variate: str
    is_discrete: bool


@record
class Term:
    """A statement that adds to the log density."""

    statement: Statement
    laws: tuple[Law, ...]


class Flow:
    def __init__(self, text: str) -> None:
        self.text, self.syntax = text, syntax.parse(text)
        self.data = self.syntax.declared(DATA)
        self.parameters = self.syntax.declared(PARAMETERS)
        self.fixed = self.syntax.declared(DATA, TRANSFORMED_DATA)
        start, end = self.syntax.blocks.get("functions", (0, 0))
        self.functions = text[start:end]

    def defines(self, family: str) -> bool:
        """Whether this density is the program's own, and so may lack its constants."""
        return bool(re.search(rf"\breal\s+{family}_lp[dm]f\b", self.functions))

    def is_discrete(self, family: str) -> bool:
        return bool(_DISCRETE.fullmatch(family) or re.search(rf"\breal\s+{family}_lpmf\b", self.functions))

    def reads(self, statement: Statement, summaries: bool = True) -> set[str]:
        """The names in a statement and its headers. A size is no reading, nor perhaps is a summary of the data."""
        is_assignment = statement.declares or statement.operator
        written = f"{statement.target.partition('[')[2]} {statement.value}" if is_assignment else statement.text
        return self.names(" ".join([written, *statement.headers]), summaries)

    def names(self, text: str, summaries: bool = True) -> set[str]:
        for call in reversed(list(syntax.calls_in(text))):
            if call.function in _SIZES or (not summaries and self.is_summary(call)):
                text = text[: call.start] + " " * (call.end - call.start) + text[call.end :]
        return set(syntax.names_in(text))

    def is_summary(self, call: syntax.Call) -> bool:
        of = syntax.names_in(syntax.without_indices(call.inside))
        return call.function in SUMMARIES and len(call.arguments) == 1 and bool(of) and set(of) <= set(self.fixed)

    def reached_from(self, seeds: Iterable[str], summaries: bool = True, generated: bool = False) -> set[str]:
        """These variables, and all that are computed from them."""
        blocks = {TRANSFORMED_DATA, TRANSFORMED, GENERATED if generated else MODEL}
        chosen = [each for each in self.syntax.statements if each.block in blocks and each.target != "target"]
        steps = [(each.assigns, self.reads(each, summaries)) for each in chosen]
        found, size = set(seeds), -1
        while size < len(found):
            size = len(found)
            found.update(name for assigned, read in steps if read & found for name in assigned)
        return found

    @cached_property
    def varying(self) -> set[str]:
        return self.reached_from(self.parameters)

    @cached_property
    def terms(self) -> list[Term]:
        """What is added to a running sum such as brms's `lprior` counts where it is added to that."""
        statements = [each for each in self.syntax.statements if each.block in (TRANSFORMED, MODEL)]
        added = [each.value for each in statements if each.target == "target"]
        sums = {name for name in added if added.count(name) == 1 and self._is_running_sum(name, statements)}
        found = []
        for each in statements:
            adds = each.operator == "+=" and each.target in {"target", "jacobian", *sums} and each.value not in sums
            sides = syntax.split(each.text, "~")
            has_effect = any(call.function.endswith(("_lp", "_jacobian")) for call in syntax.calls_in(each.text))
            if len(sides) == 2:
                family = next(syntax.calls_in(sides[1])).function
                found.append(Term(each, (Law(family, sides[0], self.is_discrete(family)),)))
            elif adds or has_effect:
                found.append(Term(each, self._laws(each.text)))
        return found

    def _is_running_sum(self, name: str, statements: list[Statement]) -> bool:
        uses = [each for each in statements if name in syntax.names_in(each.text)]
        if len(uses) < 2 or uses[0].assigns != (name,) or uses[0].value not in ("0", "0.0", "0."):
            return False
        increments = all(each.target == name and each.operator == "+=" for each in uses[1:-1])
        return increments and uses[-1].target == "target" and not uses[-1].headers

    def _laws(self, text: str) -> tuple[Law, ...]:
        matches = ((call, _DENSITY.fullmatch(call.function)) for call in syntax.calls_in(text))
        return tuple(Law(found[1], call.arguments[0], found[2] == "m") for call, found in matches if found)

    def variate_names(self, law: Law) -> set[str]:
        return self.names(syntax.without_indices(law.variate))

    @cached_property
    def observed(self) -> list[str]:
        """The data, other than sizes, whose density the model takes, directly or through transformed data."""
        variates = [self.variate_names(law) for term in self.terms for law in term.laws]
        reached = {name for names in variates if not names & self.varying for name in names}
        direct = [name for name in self.data if name in reached]
        indirect = reached - set(direct)
        sizes = {name for each in self.fixed.values() for size in each.dimensions for name in syntax.names_in(size)}
        others = [name for name in self.data if name not in sizes and self.data[name].dimensions]
        return direct + [name for name in others if name not in direct and self.reached_from([name]) & indirect]

    def computes_with(self, responses: Collection[str]) -> bool:
        """Whether the density reads the responses beside taking their probability, as an autoregression does."""
        direct = self.reached_from(responses, summaries=False)
        for each in self.syntax.statements:
            if each.block in (TRANSFORMED, MODEL):
                text = syntax.split(each.text, "~")[-1]
                for call in syntax.calls_in(text):
                    if _DENSITY.fullmatch(call.function) or _CDF.fullmatch(call.function):
                        text = text.replace(call.inside, ",".join(call.arguments[1:]))
                if self.names(text, summaries=False) & direct:
                    return True
        return False

    def likelihood(self, responses: Collection[str]) -> list[Term]:
        """The terms that read the responses, and those that only truncate their distribution.

        One that reads a mere summary, as in `alpha ~ normal(mean(y), 10)`, is a prior.
        """
        direct, at_all = self.reached_from(responses, summaries=False), self.reached_from(responses)
        counts = {size for name in responses for size in self.data[name].dimensions[:1]}
        by_row = self.reached_from(counts | {name for name, each in self.data.items() if counts & {*each.dimensions}})
        found = []
        for term in self.terms:
            read = self.reads(term.statement, summaries=False)
            variates = {name for law in term.laws for name in self.variate_names(law)}
            has_cdf = any(_CDF.fullmatch(call.function) for call in syntax.calls_in(term.statement.text))
            truncates = has_cdf and not term.laws and read & by_row and read & self.varying
            if read & direct or (variates & at_all) - self.varying or truncates:
                found.append(term)
        return found
