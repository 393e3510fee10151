"""A few cases of each target, and proof that the harness sees a bug. The benchmark runs more."""

import re

from bot.model import quantity
from renderers import hcl_splice
from tests.fuzz import scalars, splices
from tests.fuzz.harness import Target, run
from tests.fuzz.targets import CASES, all_targets


def test_every_case_ends_in_a_result_or_a_clear_error():
    with all_targets() as targets:  # one test, so that one server is started
        tallies = {name: run(targets[name], 0, range(CASES[name].quick)) for name in targets}
    for name, tally in tallies.items():
        for fault in tally.faults.values():
            fault.error.add_note(f"python -m benchmarks.fuzz {name} --seed 0 --case {fault.number}")
            raise fault.error
        assert min(tally.accepted, tally.refused) > 0, name


def test_a_planted_wrong_answer_is_caught(monkeypatch):
    right = hcl_splice.set_items
    monkeypatch.setattr(hcl_splice, "set_items", lambda *given: right(*given[:3], given[3][::-1]))
    (place,) = run(splices.HCL_SPLICES, 0, range(CASES["hcl-splices"].quick)).faults
    assert place.startswith("AssertionError at tests/fuzz/splices.py")


def test_a_planted_crash_is_caught_and_its_number_reproduces_it(monkeypatch):
    monkeypatch.setattr(scalars, "to_units", quantity.to_units.__wrapped__)  # past the cache
    monkeypatch.delitem(quantity._SUFFIXES, "Ei")
    ((place, fault),) = run(scalars.QUANTITIES, 0, range(CASES["quantities"].quick)).faults.items()
    assert place.startswith("KeyError at bot/model/quantity.py")
    assert run(scalars.QUANTITIES, 0, [fault.number]).faults[place].case == fault.case


def test_a_case_that_never_ends_is_stopped():
    backtracking = Target(lambda _: "a" * 99, lambda text: re.match("(a+)+b", text))
    (place,) = run(backtracking, 0, [0], cpu_seconds=0.05).faults
    assert place.startswith("TooSlow at tests/fuzz/test_fuzz.py")
