import os
from pathlib import Path

import pytest

from tests.support.outside import program


@pytest.fixture
def programs(monkeypatch):
    for name in ("helm", "kustomize"):
        monkeypatch.setenv("PATH", str(Path(program(name)).parent), prepend=os.pathsep)
