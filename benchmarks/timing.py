"""Timing a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Timing:
    """Seconds on the clock, peak resident memory, standard output, and seconds on the processors."""

    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float = 0.0


def timed(command: list, environment: dict[str, str] | None = None) -> Timing:
    """Exits with the end of the command's errors if it fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | (environment or {}))
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} ended with {process.returncode}:\n{errors.read()[-2000:]}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Timing(seconds, megabytes, output.read(), usage.ru_utime + usage.ru_stime)
