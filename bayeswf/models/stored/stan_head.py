"""What a Stan CSV file's name and opening comments tell, as CmdStan, CmdStanPy, cmdstanr and rstan write them."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.models.stored.matrix import cells, numbered_lines
from bayeswf.models.stored.source import LOG_LIK_NAMES

SETTING = re.compile(r"#\s*(\w+)\s*=\s*(.*?)\s*(?:\(Default\))?\s*")

# cmdstanr writes MODEL-TIME-CHAIN-RANDOM, with one random part for the run. CmdStanPy writes MODEL-TIME_CHAIN, and
# before 1.0 added eight random characters that differ from chain to chain.
STAMPED = re.compile(r"(?P<model>.+)(?P<time>-\d{12,14})(?:[-_](?P<chain>\d{1,3}))?(?:(?P<run>-[\da-f]{6})|-\w{8})?")
NUMBERED = re.compile(r"(?P<model>.*?)(?:[-_.]?chain)?[-_.]?(?<!\d)(?P<chain>\d{1,2})")

# The settings that the chains of one run share, beyond the program and its data.
RUN_SETTINGS = ("method", "stan_version_minor", "num_samples", "num_warmup", "iter", "warmup", "thin", "delta")


@record
class FileName:
    """`stamp` is the part that tells one run of a model from another. A part that the name lacks is empty."""

    model: str
    stamp: str = ""
    chain: str = ""

    @classmethod
    def of(cls, path: Path) -> "FileName":
        if found := STAMPED.fullmatch(path.stem):
            return cls(found["model"], found["time"] + (found["run"] or ""), found["chain"] or "")
        if found := NUMBERED.fullmatch(path.stem):
            return cls(found["model"], chain=found["chain"])
        return cls(path.stem)


@record
class Head:
    """The settings in the opening comments, the first of each name, and the names of the columns."""

    path: Path
    settings: Mapping[str, str]
    columns: tuple[str, ...]

    @property
    def is_chain(self) -> bool:
        """Whether Stan wrote the file. A table of draws that R or pandas saved has no settings."""
        return "stan_version_major" in self.settings

    @property
    def has_log_lik(self) -> bool:
        starts = tuple(name + opening for name in LOG_LIK_NAMES for opening in ".[")
        return any(name.startswith(starts) for name in self.columns)

    @property
    def is_stan(self) -> bool:
        """Whether the file holds named draws, of which the log-likelihood is only a part."""
        return self.is_chain or "lp__" in self.columns or self.has_log_lik

    @property
    def is_by_product(self) -> bool:
        """Whether this is a run's profile, or its record of momenta and gradients, which Stan saves beside it."""
        names = [name for name in self.columns if not name.endswith("__")]
        momenta = self.is_chain and bool(names) and {f"p_{names[0]}", f"g_{names[0]}"} <= set(names)
        return momenta or self.columns[:2] == ("name", "thread_id")

    @property
    def method(self) -> str:
        """rstan does not name it, but writes settings that only one method has."""
        implied = {"grad_samples": "variational", "save_iterations": "optimize"}
        default = next((method for setting, method in implied.items() if setting in self.settings), "sample")
        return self.settings.get("method", default)

    @property
    def origin(self) -> tuple[object, ...]:
        """What the chains of one fit share: the program, the data file and the columns."""
        return self.settings.get("model"), self.settings.get("data_file"), self.columns

    @property
    def run(self) -> tuple[object, ...]:
        """What the files of one call of Stan share."""
        name = FileName.of(self.path)
        return self.path.resolve().parent, name.model, name.stamp, self.origin, *map(self.settings.get, RUN_SETTINGS)

    @property
    def kept(self) -> int:
        """How many draws after warm-up the settings promise. rstan's `iter` counts the warm-up too."""
        if "num_samples" in self.settings:
            return self._thinned(self._count("num_samples"))
        return self._thinned(self._count("iter") - self._count("warmup"))

    def warmup_rows(self) -> int:
        """The rows above Stan's remark that adaptation has ended or, lacking that, those that the settings promise."""
        most = self._thinned(self._count("num_warmup") + self._count("warmup"))
        rows = -1  # the header
        for _, line in numbered_lines(self.path):
            if line.startswith("# Adaptation terminated"):
                return max(rows, 0)
            if not line.startswith("#"):
                rows += 1
            if rows > most:
                break
        sampler = self.settings.get("algorithm") or self.settings.get("sampler_t", "")
        saved = self.settings.get("save_warmup") in ("1", "true") and sampler.lower() != "fixed_param"
        return most if saved else 0

    def _thinned(self, iterations: int) -> int:
        return math.ceil(iterations / max(1, self._count("thin")))

    def _count(self, setting: str) -> int:
        text = self.settings.get(setting, "0")
        if not text.isdecimal():
            raise InputError(f"the setting {setting} is '{text[:40]}', and not a count.", Place(str(self.path)))
        return int(text)


def read_head(path: Path) -> Head:
    settings: dict[str, str] = {}
    before = ""
    for _, line in numbered_lines(path):
        if not line.startswith("#"):
            return Head(path, settings, tuple(cells(line)))
        if setting := SETTING.fullmatch(line):
            name, value = setting.groups()
            is_data_file = before == "data" and name == "file"  # several of CmdStan's sections have a `file`
            settings.setdefault("data_file" if is_data_file else name, value)
        before = line.strip("# \n")
    return Head(path, settings, ())


def rivals(heads: Sequence[Head]) -> tuple[Head, Head] | None:
    """Two files that cannot be chains of one run, as both claim to be the same chain.

    A shell loop that gives CmdStan no `id` makes every chain the first, but then their seeds differ.
    """
    seen: dict[object, Head] = {}
    for head in heads:
        settings, name = head.settings, FileName.of(head.path)
        claims: list[object] = []
        if name.stamp:
            claims.append(("named", name.chain))
        if "chain_id" in settings:
            claims.append(("rstan", settings["chain_id"]))
        if "seed" in settings and settings.get("method") == "sample" and settings.get("num_chains", "1") == "1":
            claims.append(("seeded", settings.get("id"), settings["seed"]))
        for claim in claims:
            if seen.setdefault(claim, head) is not head:
                return seen[claim], head
    return None


def fitted_params(head: Head) -> Head | None:
    """The file of draws that `generate_quantities` read, if it is still where it was or lies beside the output.

    For several chains in one process, the setting is a list, or a name to which each chain adds its number.
    """
    names = head.settings.get("fitted_params", "").replace("\\", "/").split(",")
    chain = FileName.of(head.path).chain
    paths = [Path(name) for name in names if Path(name).name]
    if len(paths) > 1:
        paths = [path for path in paths if FileName.of(path).chain == chain]
    elif head.settings.get("num_chains", "1") != "1":
        paths = [path.with_stem(f"{path.stem}_{chain}") for path in paths]
    folder = head.path.parent
    places = (place for path in paths for place in (folder / path, folder / path.name, path))
    return next((read_head(place) for place in places if place.is_file()), None)
