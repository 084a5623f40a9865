"""The method: find the peer's fastest correct settings, then run the two sides in turn."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

from .measure import Contender, Contest, RunError, Sample, measure

Measure = Callable[[Contest, Contender], Sample]


@dataclass(frozen=True)
class Comparison:
    name: str
    peer_settings: str
    trials: dict[str, Sample | str]  # by settings: what it cost, or why it does not count
    graft: list[Sample]
    peer: list[Sample]


def median(samples: list[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*map(astuple, samples), strict=True)))


def compare(contest: Contest, runs: int, measure: Measure = measure) -> Comparison:
    trials: dict[str, Sample | str] = {}
    times: dict[str, float] = {}
    for peer in contest.peers:
        # A trial that is far behind the best so far cannot be the fastest.
        limit = 3 * min(times.values()) + 3 if times else 0
        trials[peer.settings] = trial = _try(measure, contest, replace(peer, limit=limit))
        if isinstance(trial, Sample):
            times[peer.settings] = trial.seconds
    if not times:
        raise RunError("the peer has no correct setting")
    best = min((peer for peer in contest.peers if peer.settings in times), key=lambda peer: times[peer.settings])
    comparison = Comparison(contest.data.name, best.settings, trials, [], [])
    for run in range(1, runs + 1):
        comparison.graft.append(_run(measure, contest, contest.graft, f"run {run}"))
        comparison.peer.append(_run(measure, contest, best, f"run {run}"))
    return comparison


def _try(measure: Measure, contest: Contest, peer: Contender) -> Sample | str:
    try:
        return _run(measure, contest, peer, "trial")
    except RunError as error:
        print(f"{contest.data.name} trial, {error}", file=sys.stderr)
        return str(error)


def _run(measure: Measure, contest: Contest, contender: Contender, label: str) -> Sample:
    try:
        sample = measure(contest, contender)
    except RunError as error:
        raise RunError(f"{contender.settings}: {error}") from error
    cost = f"{sample.seconds:.3f} s, {sample.peak_bytes / 1e6:.0f} MB"
    print(f"{contest.data.name} {label}, {contender.settings}: {cost}", file=sys.stderr)
    return sample
