"""Turning progress and delays into figures."""

import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .rig import Failure, Figures

SAMPLE_S = 0.02
STALL_S = 20
WARM_UP_SHARE = 0.2


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    if fields[0] == "Z":
        raise Failure("the process ended before its work did")
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def drain(progress: Callable[[], int], count: int, pid: int) -> Figures:
    """The rate from the first message to the last, which leaves out everybody's start-up."""
    moved_at, done = time.monotonic(), 0
    start, start_done, start_cpu = moved_at, 0, 0.0
    while done < count:
        time.sleep(SAMPLE_S)
        before, done, cpu = done, max(progress(), done), cpu_seconds(pid)
        if done > before:
            moved_at = time.monotonic()
        elif time.monotonic() - moved_at > STALL_S:
            raise Failure(f"stalled at {done} of {count} messages")
        if before == 0 and done < count:
            start, start_done, start_cpu = time.monotonic(), done, cpu
    if done > count:
        raise Failure(f"{done} messages arrived, of {count}")
    timed = count - start_done
    return {"per_second": timed / (moved_at - start), "seconds": moved_at - start,
            "cpu_us": (cpu - start_cpu) * 1e6 / timed, "peak_mib": peak_mib(pid)}


def percentiles(delays_us: Sequence[int]) -> Figures:
    """The delays are in the order of writing."""
    warm = sorted(delays_us[int(len(delays_us) * WARM_UP_SHARE):])
    return {f"p{rank}_ms": warm[len(warm) * rank // 100] / 1000 for rank in (50, 99)}
