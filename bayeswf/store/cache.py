"""The disposable cache: named arrays by content key, written atomically, checked on reading and bounded in size."""

import hashlib
import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from stat import S_ISREG

import numpy as np
from platformdirs import user_cache_path

from bayeswf.errors import InputError

type Arrays = Mapping[str, np.ndarray]

KINDS = ("densities", "kernels", "fits", "scores", "pytensor")
DEFAULT_MEGABYTES = 2000
_ENTRY = "[0-9a-f]" * 32 + ".*"
_LIBRARIES = ("pymc", "pytensor", "nutpie", "numba", "llvmlite", "numpy", "scipy")


def digest(*parts: object) -> str:
    """A key for arrays, bytes and anything whose repr is its content."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            part = part.tobytes()
        content = part if isinstance(part, bytes) else repr(part).encode(errors="backslashreplace")
        hasher.update(len(content).to_bytes(8) + content)
    return hasher.hexdigest()


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


@cache
def _program_key() -> str:
    """Any change to a library's version or to our own source makes every entry a miss."""
    return digest(library_versions(), *(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


def as_array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, dtype=np.uint8)


class Cache:
    """Entries are zip files, whose checksums turn a cut or corrupt one into a miss. Failing to write is no error."""

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("BAYESWF_CACHE_DIR") or user_cache_path("bayeswf"))

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{digest(_program_key(), key)}.npz"

    def get(self, kind: str, key: str) -> Arrays | None:
        path = self._path(kind, key)
        try:
            with zipfile.ZipFile(path) as archive:  # each member is read whole, so its checksum is tested

                def read(name: str) -> np.ndarray:
                    return np.load(io.BytesIO(archive.read(f"{name}.npy")))

                arrays = {name: read(name) for name in read("contents").tolist()}
        except Exception:  # damage can surface from zipfile as almost any error
            return None
        with suppress(OSError):
            path.touch()
        return arrays

    def put(self, kind: str, key: str, arrays: Arrays) -> None:
        path = self._path(kind, key)
        with suppress(OSError, zipfile.LargeZipFile):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(
                dir=path.parent, prefix=path.name, suffix=".part", delete_on_close=False
            ) as file:
                np.savez(file, allow_pickle=False, contents=list(arrays), **arrays)
                file.close()
                Path(file.name).replace(path)

    def fetch(self, kind: str, key: str, build: Callable[[], Arrays]) -> Arrays:
        """The entry, built and stored if need be. Two processes may both build it; either result serves."""
        if (arrays := self.get(kind, key)) is None:
            self.put(kind, key, arrays := build())
        return arrays

    def writable(self, kind: str) -> Path:
        """A folder for another library's cache, which is a temporary one if ours cannot be written."""
        with suppress(OSError):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind if os.access(self.folder / kind, os.W_OK) else Path(tempfile.mkdtemp())

    def _files(self, kind: str) -> Iterator[tuple[Path, os.stat_result]]:
        """Only what we wrote, since the folder may be one that holds a user's files too."""
        found = (self.folder / kind).rglob("*") if kind == "pytensor" else (self.folder / kind).glob(_ENTRY)
        for path in found:
            with suppress(OSError):
                if S_ISREG((status := path.stat()).st_mode):
                    yield path, status

    def usage(self) -> dict[str, tuple[int, int]]:
        sizes = {kind: [status.st_size for _, status in self._files(kind)] for kind in KINDS}
        return {kind: (len(each), sum(each)) for kind, each in sizes.items() if each}

    def clear(self) -> None:
        for path, _ in [file for kind in KINDS for file in self._files(kind)]:
            path.unlink(missing_ok=True)

    def trim(self) -> None:
        """Remove the entries that were used longest ago, until the rest fit the bound."""
        room = size_bound()
        for path, status in sorted((f for kind in KINDS for f in self._files(kind)), key=lambda f: -f[1].st_mtime):
            if (room := room - status.st_size) < 0:
                with suppress(OSError):
                    path.unlink()


def size_bound() -> int:
    text = os.environ.get("BAYESWF_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise InputError(f"BAYESWF_CACHE_MB is '{text}'.", remedy="Set it to a whole number of megabytes.")
    return int(text) * 10**6
