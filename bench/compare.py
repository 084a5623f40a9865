"""The method: find the peer's fastest correct settings, then run the two sides in turn."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import astuple, dataclass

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
    trials = {peer.settings: _try(measure, contest, peer) for peer in contest.peers}
    times = {settings: trial.seconds for settings, trial in trials.items() if isinstance(trial, Sample)}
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
