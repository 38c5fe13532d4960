"""Small views of a model's parameters, which validation methods and checks share."""

from bayeswf.core.protocols.model import Draws, Model


def top_level_names(model: Model) -> list[str]:
    """The parameters whose priors are the user's own numbers."""
    return [info.name for info in model.parameter_info if info.top_level]


def pooled_names(model: Model) -> list[str]:
    """The others: those whose priors have parameters of their own."""
    return [info.name for info in model.parameter_info if not info.top_level]


def first_point(draws: Draws) -> dict[str, float]:
    """The sampled parameters in the first draw, fit to be fixed in `PriorDraws.prior`."""
    return {name: float(values[0]) for name, values in draws.parameters(defined=False).items()}
