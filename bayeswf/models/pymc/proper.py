"""Which densities of a PyMC model are not known to integrate to 1."""

import pymc as pm
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

UNNORMALISED = {
    "FlatRV": "a flat prior has no finite integral",
    "HalfFlatRV": "a flat prior has no finite integral",
    "ICARRV": "an intrinsic autoregression has no finite integral",
    "CustomDistRV": "a hand-written logp may lack constants",
}


def improper(model: pm.Model) -> dict[str, str]:
    """What keeps the prior from being known to integrate to 1, by variable."""
    causes = {rv.name: _improper(rv, model) for rv in model.free_RVs}
    causes |= {potential.name: "a Potential has an unknown integral" for potential in model.potentials}
    return {name: cause for name, cause in causes.items() if cause}


def hand_written(model: pm.Model) -> list[str]:
    """The observed variables whose density is the user's own."""
    return [rv.name for rv in model.observed_RVs if "CustomDistRV" in op_names(rv, model)]


def op_names(rv: Variable, model: pm.Model) -> set[str]:
    """The classes of the operations that make up a variable's distribution, such as a mixture's components."""
    others = set(model.basic_RVs) - {rv}
    parts = (part for part in ancestors([rv], blockers=others) if part.owner and part not in others)
    return {kind.__name__ for part in parts for kind in type(part.owner.op).__mro__}


def _improper(rv: Variable, model: pm.Model) -> str:
    if known := op_names(rv, model) & UNNORMALISED.keys():
        return UNNORMALISED[min(known)]
    transform, usual = model.rvs_to_transforms[rv], _default_transform(getattr(rv.owner.op, "core_op", rv.owner.op), rv)
    if type(transform).__name__ == "CircularTransform":
        return "a circular variable's density repeats for ever; give it default_transform=None and bounds"
    if transform is not None and not _same_transform(transform, usual):
        return f"its transform ({transform.name}) may cut off part of the prior without renormalising the rest"
    return ""


def _same_transform(transform: Transform, usual: Transform | None) -> bool:
    """Intervals are made afresh for each variable, so they are told apart by the code that gives their bounds."""
    bounds = [getattr(getattr(each, "args_fn", None), "__code__", None) for each in (transform, usual)]
    return usual is not None and transform.name == usual.name and bounds[0] is bounds[1]
