"""Write a file that appears only once it is whole."""

import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

# Held while a cache entry is half written, so that a process that exits without its threads can first wait for it.
WRITING = threading.Lock()


def write_whole(path: Path, parts: Iterable[str]) -> None:
    """UTF-8. An interruption or a full disk leaves any earlier file as it was."""
    try:
        with tempfile.TemporaryDirectory(prefix=".bayeswf-", dir=path.parent) as scratch:
            with (draft := Path(scratch) / "draft").open("wb") as file:
                file.writelines(part.encode() for part in parts)
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
