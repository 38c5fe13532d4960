"""The rules that hold between a workflow's keys. Those that need the data or a parsed model are checked later."""

import re
from collections.abc import Iterator, Sequence

from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.workflow.document import Keys
from bayeswf.workflow.spec import CheckSpec, Kfold, Lfo, Method, ModelSpec, PriorPredictive, Workflow

MAX_NAME = 60
MAX_TOTAL_DRAWS = 1_000_000
MODEL_KINDS = ("formula", "model", "python")
FORMULA_KEYS = ("family", "link", "group", "pooling", "varying", "priors")

type Faults = Iterator[tuple[Keys, str, str]]

_FILE_NAME = re.compile(r"\w([\w .+()-]*[\w+)])?")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)


def check_rules(workflow: Workflow) -> None:
    for rule in (_names, _models, _draws, _validation, _checks, _probabilities, _gate):
        for keys, cause, remedy in rule(workflow):
            raise InputError(cause, workflow.place(*keys), remedy)


def _names(workflow: Workflow) -> Faults:
    """A model's draws are saved under its name, on disks that may ignore letter case."""
    seen: dict[str, str] = {}
    for name in workflow.models:
        if not _FILE_NAME.fullmatch(name) or _DEVICE.fullmatch(name) or len(name) > MAX_NAME:
            remedy = f"Use up to {MAX_NAME} letters, digits and underscores, with spaces or . + - ( ) between them."
            yield ("models", name), f"The model name {name!r} cannot serve as a file name.", remedy
        if (other := seen.setdefault(name.casefold(), name)) != name:
            yield ("models", name), f"The models '{other}' and '{name}' differ only in letter case.", "Rename one."


def _models(workflow: Workflow) -> Faults:
    renamed: dict[str, str] = {}
    for name, model in workflow.models.items():
        yield from ((("models", name, *keys), cause, remedy) for keys, cause, remedy in _model(model))
        if model.ode and not workflow.data.time:
            yield ("models", name, "ode"), "An ODE needs the time of each row.", "Name its column as data.time."
        if model.was and (other := renamed.setdefault(model.was, name)) != name:
            yield ("models", name, "was"), f"'{other}' and '{name}' both claim to have been '{model.was}'.", ""


def _model(model: ModelSpec) -> Faults:
    kinds = [kind for kind in MODEL_KINDS if getattr(model, kind)]
    if len(kinds) != 1:
        cause = f"A model needs exactly one of formula, model and python, and this has {' and '.join(kinds) or 'none'}."
        yield (), cause, ""
    for key in FORMULA_KEYS:
        if getattr(model, key) and not model.formula:
            yield (key,), f"'{key}' applies only to a model with a formula.", "Say it in the model itself."
    if model.pooling in ("none", "partial") and not model.group:
        yield ("pooling",), f"'pooling: {model.pooling}' needs a group.", "Name its column with 'group'."
    if model.group and not model.pooling:
        yield ("group",), "'group' needs 'pooling' beside it.", "Add pooling: complete, none or partial."
    if model.varying and not model.group:
        yield ("varying",), "'varying' needs 'group' and 'pooling' beside it.", ""
    if model.ode and not model.model:
        yield ("ode",), "'ode' applies only to a model written as statements, under 'model'.", ""
    for at, dose in enumerate(model.ode.doses if model.ode else ()):
        if model.ode and dose.state not in model.ode.states:
            yield ("ode", "doses", at), f"There is no state '{dose.state}'.", nearest(dose.state, model.ode.states)


def _draws(workflow: Workflow) -> Faults:
    for name, model in workflow.models.items():
        chains = model.sampling.chains or workflow.sampling.chains or 1
        draws = model.sampling.draws or workflow.sampling.draws or 1
        if chains * draws > MAX_TOTAL_DRAWS:
            keys = ("models", name, "sampling") if model.sampling.model_fields_set else ("sampling",)
            yield keys, f"{chains} chains of {draws:,} draws pass the limit of {MAX_TOTAL_DRAWS:,} in all.", ""


def _repeats(entries: Sequence[Method | CheckSpec], keys: Keys) -> Faults:
    names = [entry.name for entry in entries]
    for name in names:
        if names.count(name) > 1:
            yield (*keys, name), f"'{name}' is named twice.", "Results are stored by name, so keep one."


def _validation(workflow: Workflow) -> Faults:
    yield from _repeats(workflow.validation, ("validation",))
    for at, method in enumerate(workflow.validation):
        keys = ("validation", method.name)
        if at == 0 and method.name in ("dic", "aic"):
            yield keys, f"The first method gives the verdict, and {method.name} is for display.", "Put loo before it."
        if isinstance(method, Kfold) and method.folds:
            for other in sorted(method.model_fields_set & {"k", "stratify", "group"}):
                yield (*keys, other), f"'folds' fixes the split, so '{other}' has no meaning.", "Remove one of them."
        if isinstance(method, Lfo) and method.min_history and method.last:
            yield (*keys, "last"), "'min_history' and 'last' both set the first origin.", "Remove one of them."


def _checks(workflow: Workflow) -> Faults:
    lists: dict[Keys, Sequence[CheckSpec]] = {("checks",): workflow.checks}
    lists |= {("models", name, "checks"): model.checks for name, model in workflow.models.items()}
    for keys, checks in lists.items():
        yield from _repeats(checks, keys)
        for check in checks:
            if isinstance(check, PriorPredictive) and check.range and not check.range[0] < check.range[1]:
                yield (*keys, check.name, "range"), "'range' must be [low, high], with low below high.", ""


def _probabilities(workflow: Workflow) -> Faults:
    given = {name: model.prior_probability for name, model in workflow.models.items() if model.prior_probability}
    if len(given) < len(workflow.models) and sum(given.values()) >= 1:
        cause = f"The prior probabilities of {listing(given)} leave nothing for the other models."
        yield ("models", [*given][-1], "prior_probability"), cause, "Give every model one."


def _gate(workflow: Workflow) -> Faults:
    if not (gate := workflow.gate):
        return
    references: dict[Keys, str] = {("gate", "hypotheses", name): name for name in gate.hypotheses}
    for rule in ("max_mae", "max_rmse", "min_coverage"):
        if isinstance(limits := getattr(gate, rule), dict):
            references |= {("gate", rule, name): name for name in limits}
    for keys, name in (references | ({("gate", "best"): gate.best} if gate.best else {})).items():
        if name not in workflow.models:
            yield keys, f"There is no model '{name}'.", nearest(name, workflow.models)
    for key in ("best", "max_mae", "max_rmse", "min_coverage"):
        if getattr(gate, key) is not None and not workflow.validation:
            yield ("gate", key), f"'{key}' needs a ranking, and validation is none.", "Name a method, such as loo."
