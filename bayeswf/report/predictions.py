"""Predictions as a table for a reader, or as CSV or JSON for a program."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from bayeswf.core.controls import to_json
from bayeswf.core.results import Finding
from bayeswf.core.text import MISSING, counted, decimals_for, fixed, probability
from bayeswf.report.sections import Paragraph, Section, TextBlock, TextTable
from bayeswf.report.spreadsheet import inert
from bayeswf.run.predict import Prediction

MOST_SHOWN = 60  # rows on a terminal: about a screenful
MOST_COLUMNS = 6  # of the file's own, so that the results fit beside them
CHUNK = 20_000  # rows written at a time, so that the text of all is never held


def _chunks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    return (frame.iloc[start : start + CHUNK] for frame in frames for start in range(0, len(frame), CHUNK))


def as_csv(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe. Controls are spelt out."""
    for at, frame in enumerate(_chunks(frames)):
        words = {name: frame[name].map(inert) for name in frame.select_dtypes(exclude="number")}
        safe = pd.DataFrame({name: words.get(name, frame[name]) for name in frame.columns})
        yield safe.rename(columns=inert).to_csv(index=False, header=not at, lineterminator="\r\n")


def as_json(about: Mapping[str, object], findings: Sequence[Finding], frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Strict JSON with unrounded numbers, and a line for each row."""
    head = {**about, "findings": [finding.model_dump() for finding in findings]}
    yield to_json(head)[:-1] + ', "rows": [\n'
    for at, frame in enumerate(_chunks(frames)):
        plain = frame.astype(object).where(frame.notna() & ~frame.isin([np.inf, -np.inf]), None)
        if at:
            yield ",\n"
        yield ",\n".join(to_json(row) for row in plain.to_dict("records"))
    yield "\n]}\n"


def source(weights: Mapping[str, float]) -> str:
    mixed = ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items())
    return f"the stacked mix ({mixed})" if len(weights) > 1 else next(iter(weights))


def sections(prediction: Prediction, interval: float) -> Iterator[Section]:
    """A table for each response, with the file's first rows and columns."""
    table = prediction.table
    cells = table.columns[: min(MOST_COLUMNS, table.columns.get_loc("response"))]
    for response, rows in table.groupby("response", sort=False):
        shown = rows.head(MOST_SHOWN)
        results = shown.loc[:, "response":].iloc[:, 1:]
        results = results.dropna(axis=1, how="all") if results.notna().any(axis=None) else results
        columns = {name: [_plain(cell) for cell in shown[name]] for name in cells} | _results(results, interval)
        words = [at for at, name in enumerate(columns) if name in shown and shown[name].dtype.kind not in "if"]
        blocks: list[TextBlock] = [TextTable(list(columns), list(zip(*columns.values(), strict=True)), words)]
        if len(rows) > len(shown):
            blocks.append(Paragraph(f"And {counted(len(rows) - len(shown), 'more row')}: use --out to get them all."))
        blocks.append(Paragraph(_legend(results, interval), "muted"))
        yield Section(
            "predictions", f"Predictions of {response} from {source(prediction.weights)}", blocks, str(response)
        )


def _plain(cell: object) -> str:
    if pd.isna(cell):
        return MISSING
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell)


def _results(results: pd.DataFrame, interval: float) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for kind, title in (("expected", "of mean"), ("predicted", "of new")):
        if kind in results:
            value, *ends = _rounded(results.filter(regex=f"^{kind}"))
            columns[kind] = value
            if ends:
                spans = [MISSING if low == MISSING else f"{low} to {high}" for low, high in zip(*ends, strict=True)]
                columns[f"{100 * interval:g}% {title}"] = spans
    chances = results.filter(regex=r"(?s)^P\(.*\)$")
    return columns | {name: [MISSING if np.isnan(p) else probability(p) for p in chances[name]] for name in chances}


def _rounded(part: pd.DataFrame) -> list[list[str]]:
    """A value and the ends of its interval, to two digits of that row's width. Counts and labels stay as they are."""
    values = part.to_numpy()
    if values.dtype.kind != "f" or values.shape[1] == 1 or not np.nan_to_num(values % 1).any():
        return [[_plain(cell) for cell in column] for column in values.T]
    decimals = [max(0, decimals_for(width)) for width in values[:, -1] - values[:, -2]]
    return [[fixed(*pair) for pair in zip(column, decimals, strict=True)] for column in values.T]


def _legend(results: pd.DataFrame, interval: float) -> str:
    parts = {
        "expected": f"Expected is the mean response, with a {100 * interval:g}% interval for that mean.",
        "predicted_low": f"Predicted is the median of one new observation, with its {100 * interval:g}% interval.",
    }
    return " ".join(text for name, text in parts.items() if name in results) or "Predicted is the likeliest category."
