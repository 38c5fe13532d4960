"""What changed in the data, what was judged of it, and what was not."""

from collections.abc import Iterator

from bayeswf.core.errors import listing
from bayeswf.core.results import Finding, GateOutcome, Results
from bayeswf.evaluate.pairing import Pairing

MOST_COLUMNS = 20  # named in one sentence, before the rest are only counted


def data_changes(old: Results, pairing: Pairing, unit: str) -> Iterator[GateOutcome | Finding]:
    if old.migrated_from == 1 and old.data is not None:
        yield Finding(
            code="gate-old-baseline",
            severity="warning",
            message="The baseline has format 1, which holds a digest of every cell of the data, in unused columns too. "
            "Anyone who has the file can recover the cells by trying values.",
            advice="Refresh the baseline. If the data are private, remove the old file from the repository's history.",
        )
    changes = [*_rows(pairing, unit), *_columns(pairing)]
    if changes:
        details = tuple(_not_judged(pairing, unit))
        yield GateOutcome(rule="data", passed=True, message=" ".join(changes), details=details)
    if not pairing.exact:
        yield Finding(
            code="gate-rows-unpaired",
            severity="warning",
            message="Without an id, the shared rows could be counted but not paired one by one. So the totals were "
            "compared, which can show a loss but not where it lies.",
            advice="Set data.id, and refresh the baseline.",
        )
    if pairing.moved:
        yield Finding(
            code="gate-folds-moved",
            severity="note",
            message="As the data file changed, some shared rows fell into other folds, which itself moves the scores.",
            advice="To keep each row in its fold, set data.id or give kfold a `folds` column.",
        )


def _rows(pairing: Pairing, unit: str) -> Iterator[str]:
    if not pairing.complete:
        yield (
            f"The {unit}s changed: {len(pairing.new):,} shared, {pairing.only_new:,} new, "
            f"and {pairing.only_old:,} of the baseline's gone."
        )
    if pairing.revised:
        yield f"The response was revised in at least {pairing.revised:,} of the rows, and such a row counts as new."


def _columns(pairing: Pairing) -> Iterator[str]:
    if changed := pairing.columns.changed:
        yield f"On the shared rows, the values of {listing(changed, MOST_COLUMNS)} changed."


def _not_judged(pairing: Pairing, unit: str) -> Iterator[str]:
    if pairing.only_old:
        yield f"Not judged: the {unit}s that are gone."
    if pairing.columns.unknown and pairing.same_id > pairing.revised:
        yield f"The digests cannot tell for every shared row whether {listing(pairing.columns.unknown)} changed."
