"""Timing and printing, shared by the benchmarks."""

import time
from collections.abc import Callable


def best_seconds(work: Callable[[], object], repeats: int = 3, warm: bool = True) -> float:
    """The shortest wall time of `repeats` calls, after one untimed call that compiles and imports."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def show(work: str, ours: float, peer: str, theirs: float) -> None:
    """Print one Markdown row: the work, our seconds, the peer, its seconds and the ratio."""
    print(f"| {work} | {ours:.3g} s | {peer} | {theirs:.3g} s | {theirs / ours:.1f}x |", flush=True)
