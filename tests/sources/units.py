"""Charts and overlays around one pool, rendered by the real programs."""

import os
from pathlib import Path

import pytest

from bot.model.changes import change_to
from bot.sources.edit import edit_unit
from bot.sources.files import Files
from bot.sources.formats.helm import Chart, Release, Values
from bot.sources.formats.inputs import Written
from bot.sources.formats.kustomize import Overlay
from bot.sources.proof import is_pool, read_pool
from bot.sources.refusals import Place, Refused
from tests.sources.cases import POOL, WIDEN, folder
from tests.support.outside import program

HERE = Place("here")
CHART = "apiVersion: v2\nname: pool\nversion: 1.0.0\n"
TEMPLATE = "chart/templates/pool.yaml"
SOONER = {"consolidateAfter": "5m"}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    folders = [str(Path(program(name)).parent) for name in ("helm", "kustomize")]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    return lambda files: Files(folder(tmp_path / "repository", files))


def chart(template=POOL, values=""):
    return {"chart/Chart.yaml": CHART, TEMPLATE: template, "chart/values.yaml": values}


def release(files, *layers, name="pool"):
    layers = [Values(Written(files, one)) if isinstance(one, str) else one for one in layers]
    return Release(files, HERE, Chart(files, "chart"), name, layers=layers)


def overlay(files, path, **more):
    return Overlay(files, HERE, path, **more)


def proved(unit, wanted=WIDEN, others=(), name="general", live=None):
    """The live pool is what the unit renders, unless it is given."""
    live = read_pool(live or next(one for one in unit.render({}) if is_pool(one, name)), HERE)
    changes = [change_to(live.spec, *setting) for setting in wanted.items()]
    return edit_unit(unit, live, changes, others)


def texts(*args, **more):
    return {change.path: change.after.decode() for change in proved(*args, **more).files}


def refusal(code, action, *args, **more):
    with pytest.raises(Refused) as raised:
        action(*args, **more)
    assert raised.value.code == code, raised.value
    return raised.value
