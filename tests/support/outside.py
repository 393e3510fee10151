"""Programs and data that a machine may lack. Asking for a missing one skips the test, by name."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def program(name):
    path = os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def public_data(relative):
    """Other people's files (real bills, CRDs, GitHub's schema), kept beside the checkout."""
    path = ROOT.parent / "shared/data" / relative
    return path if path.exists() else pytest.skip(f"../shared/data/{relative} is absent")
