"""Run a target's cases, and tell results and clear errors from faults."""

import signal
import traceback
import unicodedata
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from tests.support.outside import ROOT

_STEERING = {"Cc", "Cf", "Cs", "Zl", "Zp"}  # controls, surrogates and line breaks
_INSTALLED = {"site-packages", ".tools"}  # libraries, and Python itself, can lie in the checkout


class Target(NamedTuple):
    make: Callable[[Random], Any]  # one case, as a Python literal
    check: Callable[[Any], bool]  # whether the case was accepted; anything raised is a fault


class Fault(NamedTuple):
    number: int
    case: Any
    error: BaseException


class TooSlow(BaseException):
    """Not an `Exception`, so that the code under test cannot catch it."""


@dataclass
class Tally:
    tried: int = 0
    accepted: int = 0
    refused: int = 0
    faults: dict[str, Fault] = field(default_factory=dict)  # the first at each place


def run(target, seed, numbers, cpu_seconds=0):
    """A case depends on the seed and its own number only. Zero seconds is no limit."""
    tally = Tally()
    for number in numbers:
        case = target.make(Random(f"{seed}/{number}"))
        tally.tried += 1
        try:
            with _at_most(cpu_seconds):
                is_accepted = target.check(case)
        except (Exception, TooSlow) as error:
            tally.faults.setdefault(_place_of(error), Fault(number, case, error))
        else:
            tally.accepted += is_accepted
            tally.refused += not is_accepted
    return tally


def refused(error, naming=""):
    """What a check returns for the parser's own error, which must be one short, plain line."""
    message = str(error)
    assert 0 < len(message) <= 1000, message
    assert _STEERING.isdisjoint(map(unicodedata.category, message)), message
    assert naming in message, message
    return False


@contextmanager
def _at_most(cpu_seconds):
    def stop(*_):
        raise TooSlow(f"over {cpu_seconds} s of CPU")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def _place_of(error):
    """The kind of error, and the last line of our own that it passed."""
    frames = [(Path(f.filename), f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    path, line = next(
        (path.relative_to(ROOT), line)
        for path, line in reversed(frames)
        if path.is_relative_to(ROOT) and not _INSTALLED.intersection(path.parts)
        if path != Path(__file__)
    )
    return f"{type(error).__name__} at {path}:{line}"
