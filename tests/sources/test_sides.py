import os
from pathlib import PurePath

from bot.model.edits import Version
from bot.sources.diff.sides import write_files
from tests.support import repositories


def test_a_side_is_never_written_through_a_link_or_into_a_shared_file(tmp_path):
    outside = repositories.write_files(tmp_path / "outside", {"shared": "old"})
    root = repositories.write_files(tmp_path / "side", {"out": PurePath(outside), "dir/a": ""})
    os.link(outside / "shared", root / "shared")
    new = Version(b"new")

    write_files(root, {"out/a": new, "../b": new, "shared": new, "dir/a": None, "dir": new})

    assert {path.name: path.read_text() for path in outside.iterdir()} == {"shared": "old"}
    assert not (tmp_path / "b").exists()
    assert [(root / name).read_text() for name in ("shared", "dir")] == ["new", "new"]
