"""Replace bayeswf's own files in a folder, and no others.

The manifest lists the files that bayeswf wrote. New ones are built aside and only then renamed into place, so a full
disk or an interruption leaves the earlier ones whole.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from bayeswf.errors import InputError, Place
from bayeswf.results import FORMAT_VERSION
from bayeswf.store.results_file import check_version

MANIFEST, STAGING, LOCK = "bayeswf-run.json", ".bayeswf-staging", ".bayeswf-lock"
ELSEWHERE = "Choose another folder with --out."


def _manifest(folder: Path) -> tuple[set[str], bool]:
    """The files that bayeswf wrote here, and whether they all come from one run."""
    file = folder / MANIFEST
    if not file.exists():
        return set(), False
    try:
        content = json.loads(file.read_bytes())
        check_version(content["format_version"], Place(str(file)))
        return {name for name in content["files"] if Path(name).name == name != ".."}, content["complete"] is True
    except (ValueError, KeyError, TypeError):
        raise InputError("this file is damaged.", Place(str(file)), f"Remove the run folder. {ELSEWHERE}") from None


def owned(folder: Path) -> set[str]:
    return _manifest(folder)[0]


def is_complete(folder: Path) -> bool:
    return _manifest(folder)[1]


def check_target(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that cannot be written, or in which one of these names is another's file. Creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.is_symlink() or path.exists())
    if not existing.is_dir():
        raise InputError("this is not a folder, so the run cannot be saved in it.", Place(str(existing)), ELSEWHERE)
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"the run cannot be saved here: {error.strerror}.", Place(str(folder)), ELSEWHERE) from None
    ours = owned(folder)
    for path in (folder / name for name in names):
        if path.is_dir() or (path.name not in ours and (path.exists() or path.is_symlink())):
            cause = "the run would replace this, and it is not part of an earlier run folder."
            raise InputError(cause, Place(str(path)), f"Move it away. {ELSEWHERE}")


def publish(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Have each writer build its file, then put them all in place, in the order given."""
    folder.mkdir(parents=True, exist_ok=True)
    staging = folder / STAGING
    with FileLock(folder / LOCK):
        check_target(folder, writers)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir()
            for name, write in writers.items():
                write(staging / name)
            _swap(staging, folder, list(writers))
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(folder)) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _swap(staging: Path, folder: Path, names: list[str]) -> None:
    """Nothing but renames. Should the process be killed among them, the manifest says that the folder is incomplete."""
    stale = sorted(owned(folder) - set(names))
    for draft, files in ((".during", [*names, *stale]), (".after", names)):
        manifest = {"format_version": FORMAT_VERSION, "complete": draft == ".after", "files": files}
        (staging / draft).write_text(json.dumps(manifest, indent=1) + "\n")
    (staging / ".during").replace(folder / MANIFEST)
    for name in stale:
        with suppress(FileNotFoundError, IsADirectoryError):
            (folder / name).unlink()
    for name in names:
        (staging / name).replace(folder / name)
    (staging / ".after").replace(folder / MANIFEST)
