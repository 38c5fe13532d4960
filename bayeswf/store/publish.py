"""Replace bayeswf's own files in a folder, and no others.

The manifest lists the files that bayeswf wrote. New ones are built aside and only then renamed into place, so a full
disk or an interruption leaves the earlier ones whole.
"""

import json
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, field
from pathlib import Path

from filelock import FileLock

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.results import FORMAT_VERSION
from bayeswf.store.results_file import check_version

MANIFEST, STAGING, LOCK = "bayeswf-run.json", ".bayeswf-staging", ".bayeswf-lock"
ELSEWHERE = "Choose another folder with --out."


@record
class OutputFile:
    """How to write a file. `key`, if given, digests all that goes into it, so that an up-to-date file is left alone."""

    write: Callable[[Path], object]
    key: str = ""

    def stamp(self, path: Path) -> str:
        return f"{self.key}-{checksum(path)}"


def checksum(path: Path) -> str:
    """Of a JSON file, only the characters other than white space count: git and editors change those."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block.translate(None, b" \t\r\n") if path.suffix == ".json" else block, crc)
    return f"{crc:08x}"


@record
class Manifest:
    """The stamp of each file that bayeswf wrote, and whether they all come from one run.

    A stamp ends in the file's checksum. In format 1, only the draws have one.
    """

    files: Mapping[str, str] = field(default_factory=dict)
    complete: bool = False
    format_version: int = FORMAT_VERSION


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.exists():
        return Manifest()
    try:
        content = json.loads(file.read_bytes())
        check_version(content["format_version"], Place(str(file)))
        files = {name: stamp for name, stamp in dict(content["files"]).items() if _is_bare(name)}
        return Manifest(files, content["complete"] is True)
    except (ValueError, KeyError, TypeError):
        raise InputError("this file is damaged.", Place(str(file)), f"Remove the run folder. {ELSEWHERE}") from None


def _is_bare(name: str) -> bool:
    """Whether a name stays inside the folder. Listed files may be removed, so no other is believed."""
    return Path(name).name == name and name != ".."


def check_target(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that cannot be written, or in which one of these names is another's file. Creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.is_symlink() or path.exists())
    if not existing.is_dir():
        raise InputError("this is not a folder, so the run cannot be saved in it.", Place(str(existing)), ELSEWHERE)
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"the run cannot be saved here: {error.strerror}.", Place(str(folder)), ELSEWHERE) from None
    ours = read_manifest(folder).files
    for path in (folder / name for name in names):
        if path.is_dir() or (path.name not in ours and (path.exists() or path.is_symlink())):
            cause = "the run would replace this, and it is not part of an earlier run folder."
            raise InputError(cause, Place(str(path)), f"Move it away. {ELSEWHERE}")


def publish(folder: Path, outputs: Mapping[str, OutputFile]) -> None:
    """Build the files, then put them all in place, in the order given."""
    folder.mkdir(parents=True, exist_ok=True)
    staging = folder / STAGING
    with FileLock(folder / LOCK):
        check_target(folder, outputs)
        if staging.is_symlink():
            staging.unlink()
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir()
            old = read_manifest(folder).files
            new = {
                name: _build(output, folder / name, staging / name, old.get(name)) for name, output in outputs.items()
            }
            _swap(staging, folder, old, new)
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(folder)) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _build(output: OutputFile, current: Path, staged: Path, stamp: str | None) -> str:
    if stamp and output.key and current.is_file() and stamp == output.stamp(current):
        return stamp
    output.write(staged)
    return output.stamp(staged)


def _swap(staging: Path, folder: Path, old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """Nothing but renames. Should the process be killed among them, the manifest says that the folder is incomplete."""
    drafts = {".during": Manifest({**old, **new}), ".after": Manifest(new, complete=True)}
    for draft, manifest in drafts.items():
        (staging / draft).write_text(json.dumps(asdict(manifest), indent=1) + "\n")
    (staging / ".during").replace(folder / MANIFEST)
    for name in old.keys() - new.keys():
        with suppress(FileNotFoundError, IsADirectoryError):
            (folder / name).unlink()
    for name in new:
        if (staging / name).exists():
            (staging / name).replace(folder / name)
    (staging / ".after").replace(folder / MANIFEST)
