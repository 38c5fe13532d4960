"""The rules that hold between a workflow's keys. Those that need the data or a parsed model are checked later."""

import re
from collections.abc import Iterator, Sequence

from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.workflow.document import Keys
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.spec import METRIC_RULES, CheckSpec, Method, Options, Workflow

MAX_NAME = 60  # a run folder's paths must stay within the 260 characters of Windows
MAX_TOTAL_DRAWS = 1_000_000  # a stated limit: each row's scores then take 8 MB

type Faults = Iterator[BadKeyError]

_FILE_NAME = re.compile(r"\w([\w .+()-]*[\w+)])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)


def check_rules(workflow: Workflow) -> None:
    for rule in (_names, _models, _draws, _validation, _checks, _probabilities, _gate, _shared_priors):
        for fault in rule(workflow):
            raise InputError(fault.cause, workflow.place(*fault.keys), fault.remedy)


def _own_faults(options: Options, keys: Keys, workflow: Workflow) -> Faults:
    for fault in options.faults(workflow.data):
        yield BadKeyError((*keys, *fault.keys), fault.cause, fault.remedy)


def _names(workflow: Workflow) -> Faults:
    """A model's draws are saved under its name, on disks that may ignore letter case."""
    seen: dict[str, str] = {}
    for name in workflow.models:
        keys = ("models", name)
        if not _FILE_NAME.fullmatch(name) or _WINDOWS_DEVICE.fullmatch(name) or len(name) > MAX_NAME:
            remedy = f"Use up to {MAX_NAME} letters, digits and underscores, with spaces or . + - ( ) between them."
            yield BadKeyError(keys, f"The model name {name!r} cannot serve as a file name.", remedy)
        if other := seen.get(name.casefold()):
            yield BadKeyError(keys, f"The models '{other}' and '{name}' differ only in letter case.", "Rename one.")
        seen[name.casefold()] = name


def _models(workflow: Workflow) -> Faults:
    successors: dict[str, str] = {}
    for name, model in workflow.models.items():
        yield from _own_faults(model, ("models", name), workflow)
        if model.was is None:
            continue
        if other := successors.get(model.was):
            yield BadKeyError(("models", name, "was"), f"'{other}' and '{name}' both claim to have been '{model.was}'.")
        successors[model.was] = name


def _shared_priors(workflow: Workflow) -> Faults:
    """Whether a key matches a parameter is for the models that take these priors to say, if there are any."""
    if not any(model.takes_shared_priors for model in workflow.models.values()):
        for key in workflow.priors:
            cause = f"The prior '{key}' matches no parameter of any formula model."
            yield BadKeyError(("priors", key), cause, "A statement model has its priors in its statements.")


def _draws(workflow: Workflow) -> Faults:
    for name, model in workflow.models.items():
        chains = model.sampling.chains or workflow.sampling.chains or 1
        draws = model.sampling.draws or workflow.sampling.draws or 1
        if chains * draws > MAX_TOTAL_DRAWS:
            keys = ("models", name, "sampling") if model.sampling.model_fields_set else ("sampling",)
            cause = f"{chains} chains of {draws:,} draws pass the limit of {MAX_TOTAL_DRAWS:,} in all."
            yield BadKeyError(keys, cause)


def _named_list(entries: Sequence[Method | CheckSpec], keys: Keys, workflow: Workflow) -> Faults:
    names = [entry.name for entry in entries]
    for name in names:
        if names.count(name) > 1:
            yield BadKeyError((*keys, name), f"'{name}' is named twice.", "Results are stored by name, so keep one.")
    for entry in entries:
        yield from _own_faults(entry, (*keys, entry.name), workflow)


def _validation(workflow: Workflow) -> Faults:
    yield from _named_list(workflow.validation, ("validation",), workflow)


def _checks(workflow: Workflow) -> Faults:
    yield from _named_list(workflow.checks, ("checks",), workflow)
    for name, model in workflow.models.items():
        yield from _named_list(model.checks, ("models", name, "checks"), workflow)


def _probabilities(workflow: Workflow) -> Faults:
    given = {name: model.prior_probability for name, model in workflow.models.items() if model.prior_probability}
    if len(given) < len(workflow.models) and sum(given.values()) >= 1:
        cause = f"The prior probabilities of {listing(given)} leave nothing for the other models."
        yield BadKeyError(("models", list(given)[-1], "prior_probability"), cause, "Give every model one.")


def _gate(workflow: Workflow) -> Faults:
    gate = workflow.gate
    if gate is None:
        return
    named_models: dict[Keys, str] = {("gate", "hypotheses", name): name for name in gate.hypotheses}
    for rule in METRIC_RULES:
        if isinstance(limits := getattr(gate, rule), dict):
            named_models |= {("gate", rule, name): name for name in limits}
    if gate.best:
        named_models["gate", "best"] = gate.best
    for keys, name in named_models.items():
        if name not in workflow.models:
            yield BadKeyError(keys, f"There is no model '{name}'.", nearest(name, workflow.models))
    for rule in ("best", *METRIC_RULES):
        if getattr(gate, rule) is not None and not workflow.validation:
            cause = f"'{rule}' needs a ranking, and validation is none."
            yield BadKeyError(("gate", rule), cause, "Name a method, such as loo.")
