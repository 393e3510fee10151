"""The benchmarks are too slow for the suite, but a rename must not break them unseen."""

import importlib

import pytest

from tests.support.outside import ROOT

SCRIPTS = sorted(
    path.stem for path in (ROOT / "benchmarks").glob("*.py") if '"__main__"' in path.read_text()
)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_benchmark_imports_and_says_what_it_measures(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__
