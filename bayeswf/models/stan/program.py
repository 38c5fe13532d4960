"""A program that Stan has accepted, with its faults put in terms of the user's own files."""

import re
from collections.abc import Collection
from functools import cached_property

from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.records import record
from bayeswf.models.stan import syntax, variants
from bayeswf.models.stan.families import FAMILIES, Family
from bayeswf.models.stan.flow import Flow, Term
from bayeswf.models.stan.runtime import Data, Instance, StanError, compile_program, compiles, why_nothing_is_generated
from bayeswf.models.stan.source import Source
from bayeswf.models.stan.syntax import GENERATED, TRANSFORMED, Declaration
from bayeswf.models.stan.variants import ARGUMENT, LOG_LIK, Y_REP


def check_syntax(source: Source) -> Flow:
    try:
        compile_program(source.text)
    except StanError as error:
        line, said = re.search(r"line (\d+)", str(error)), re.split(r"-{20,}", str(error))[-1].strip()
        if not line:
            raise InputError(f"Stan cannot compile this program: {said}", source.file) from None
        number, lines = int(line[1]), source.text.split("\n")
        if re.search(r'(?i)expected ";"|";" expected', said) and number <= len(lines):
            number = _line_that_lacks_its_end(lines, number)
        shown = lines[number - 1].strip() if number <= len(lines) else ""
        raise InputError(f"Stan cannot read `{shown}`.", source.line(number), said) from None
    flow = Flow(source.text)
    if not flow.parameters:
        raise InputError("The program has no parameters, so there is nothing to fit.", source.file, "Declare them.")
    return flow


def _line_that_lacks_its_end(lines: list[str], number: int) -> int:
    """Stan notices a missing semicolon only at the next word, which may be on a later line."""
    before = next((at for at in range(number - 1, 0, -1) if lines[at - 1].strip()), number)
    return number if lines[before - 1].rstrip().endswith((";", "{", "}", ",")) else before


@record
class Output:
    """Generated quantities that have an element for each row, and the variant of the program that gives them."""

    text: str
    variables: tuple[str, ...]
    is_random: bool = False


@record(eq=False)
class Program:
    """`responses` are the variables of the data block that hold the response."""

    source: Source
    flow: Flow
    responses: tuple[str, ...]

    def instance(self, text: str, data: Data) -> Instance:
        """Of a variant. Stan names no line for a fault in the data, so the variable's declaration is pointed to."""
        try:
            return Instance(text, data)
        except StanError as error:
            said = re.sub(r"^stanli[\w ]*: |processing stage=[^;]*; ", "", str(error))
            remedy = "Check the model's inputs against the program's declarations."
            raise InputError(f"The program rejects its data: {said}.", self.place_of_first(said), remedy) from None

    def check_generates(self, text: str, instance: Instance, data: Data, variables: Collection[str]) -> None:
        """Refuse a variant of which stanli gives none of these variables, unless they are merely empty."""
        is_dropped = len(instance.names(transformed=True, generated=True)) == len(instance.names())
        if variables and is_dropped and (said := why_nothing_is_generated(text, data)):
            cause = f"stanli cannot work out {listing(variables)}: {said}."
            raise InputError(cause, self.place_of_first(said), "Write that part another way, or remove it.")

    def place_of_first(self, message: str) -> Place:
        """Where the first variable or function that a message of Stan's names is declared or used."""
        declared = self.flow.syntax.declared(*self.flow.syntax.blocks)
        for word in re.findall(r"\w+", message.partition("variable name=")[2] or message):
            family = re.sub(r"_(lpdf|lpmf|rng)$", "", word)
            if word in declared:
                return self.source.place(declared[word].start)
            if family != word and (use := re.search(rf"\b{family}(_\w+)?\s*\(", self.source.text)):
                return self.source.place(use.start())
        return self.source.file

    @cached_property
    def generated(self) -> dict[str, Declaration]:
        return self.flow.syntax.declared(GENERATED)

    @cached_property
    def likelihood(self) -> list[Term]:
        return self.flow.likelihood(self.responses)

    @cached_property
    def priors(self) -> list[Term]:
        return [term for term in self.flow.terms if term not in self.likelihood]

    @cached_property
    def is_discrete(self) -> bool:
        laws = [law for term in self.likelihood for law in term.laws]
        are_integers = any(self.flow.data[name].kind == "int" for name in self.responses)
        return are_integers and all(law.is_discrete for law in laws)

    @cached_property
    def whole_density(self) -> str:
        return variants.density(self.flow)

    @cached_property
    def prior_density(self) -> str:
        return variants.density(self.flow, self.priors)

    @cached_property
    def log_lik(self) -> Output | None:
        return Output(variants.generating(self.flow, [LOG_LIK]), (LOG_LIK,)) if LOG_LIK in self.generated else None

    @cached_property
    def y_rep(self) -> Output | None:
        if Y_REP not in self.generated:
            return None
        return Output(variants.generating(self.flow, [Y_REP]), (Y_REP,), is_random=True)

    @cached_property
    def _replicating(self) -> tuple[syntax.Statement, syntax.Call] | None:
        found = variants.replicating_call(self.flow) if self.y_rep else None
        return found if found and len(self.generated[Y_REP].dimensions) == 1 else None

    @cached_property
    def family(self) -> Family | None:
        """That of the replicates, if they are one draw from a distribution whose mean is known."""
        return FAMILIES.get(self._replicating[1].function.removesuffix("_rng")) if self._replicating else None

    @cached_property
    def arguments(self) -> Output | None:
        """Each row's arguments of `family`."""
        if not (self.family and self._replicating):
            return None
        text = variants.replicating_arguments(self.flow, *self._replicating)
        if not compiles(text):  # as where a slice of the replicates is drawn with a scalar argument
            return None
        return Output(text, tuple(f"{ARGUMENT}{at}" for at in range(len(self._replicating[1].arguments))))

    @cached_property
    def scores_by_family(self) -> bool:
        """Whether log_lik is that family's density with the same arguments, neither censored nor truncated."""
        setting = [each for each in self.flow.syntax.statements if LOG_LIK in each.assigns and each.operator]
        if not (self.arguments and self._replicating and len(setting) == 1 and len(self.responses) == 1):
            return False
        statement, drawn = self._replicating
        family, inside = drawn.function.removesuffix("_rng"), drawn.inside
        index = setting[0].target.removeprefix(LOG_LIK)
        expected = f"{family}_lp{'m' if self.is_discrete else 'd'}f({self.responses[0]}{index}|{inside})"
        if own_index := statement.target.removeprefix(Y_REP):
            expected = expected.replace(own_index, index)
        written = setting[0].value
        if not own_index:  # one vectorised draw, beside a loop of scores
            written, expected = written.replace(index, ""), expected.replace(index, "")
        return re.sub(r"\s", "", written) == re.sub(r"\s", "", expected)

    def reported(self, by_row: Collection[str], counts: Collection[str], asked: Collection[str]) -> list[str]:
        """The variables to summarise. One with a value for each row that is computed from the inputs `by_row` would
        give their cells away, so it is left out unless a hypothesis or a derived quantity has `asked` for it."""
        from_rows = self.flow.reached_from(by_row, generated=True) | {LOG_LIK, Y_REP}
        found = list(self.flow.parameters)
        for name, declared in self.flow.syntax.declared(TRANSFORMED, GENERATED).items():
            has_rows = name in (LOG_LIK, Y_REP) or any(size in counts for size in declared.dimensions)
            if name in asked or not (has_rows and name in from_rows):
                found.append(name)
        return found
