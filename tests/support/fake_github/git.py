"""A bare repository, through git's plumbing."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ABSENT = "0" * 40


@dataclass
class Executable:
    content: str


@dataclass
class Symlink:
    content: str


class Git:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.run("init", "--bare", "--template=")

    def run(self, *args, stdin=b"", **variables):
        env = {"PATH": os.environ["PATH"], "GIT_DIR": str(self.path), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            ["git", *args], input=stdin, env=env | variables, capture_output=True, check=True
        ).stdout

    def text(self, *args, **options):
        return self.run(*args, **options).decode().strip()

    def succeeds(self, *args):
        try:
            self.run(*args)
        except subprocess.CalledProcessError:
            return False
        return True

    def branches(self):
        lines = self.text(
            "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads"
        )
        return dict(line.split() for line in lines.splitlines())

    def is_ancestor(self, older, newer):
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def entries(self, tree, *, recursive=False):
        listing = self.run("ls-tree", "-lz", *(["-rt"] if recursive else []), tree).decode()
        entries = []
        for line in filter(None, listing.split("\0")):
            facts, path = line.split("\t", 1)
            mode, kind, sha, size = facts.split()
            sized = {"size": int(size)} if kind == "blob" else {}
            entries.append({"path": path, "mode": mode, "type": kind, "sha": sha, **sized})
        return entries

    def read_commit(self, sha):
        fields = self.text("show", "-s", "--format=%H%x00%T%x00%P%x00%an%x00%B", sha)
        sha, tree, parents, author, message = fields.split("\0")
        return {
            "sha": sha,
            "tree": {"sha": tree},
            "parents": [{"sha": parent} for parent in parents.split()],
            "author": {"name": author},
            "message": message,
        }

    def write_blob(self, content):
        data = content.encode() if isinstance(content, str) else content
        return self.text("hash-object", "-w", "--stdin", stdin=data)

    def write_tree(self, base, entries):
        """`entries` are (mode, blob, path). No blob deletes the file."""
        lines = "".join(
            f"{mode if blob else 0} {blob or ABSENT}\t{path}\0" for mode, blob, path in entries
        )
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            if base:
                self.run("read-tree", base, **index)
            self.run("update-index", "-z", "--index-info", stdin=lines.encode(), **index)
            return self.text("write-tree", **index)

    def write_files(self, base, files):
        entries = []
        for path, file in files.items():
            mode = {Executable: "100755", Symlink: "120000"}.get(type(file), "100644")
            blob = None if file is None else self.write_blob(getattr(file, "content", file))
            entries.append((mode, blob, path))
        return self.write_tree(base, entries)

    def write_commit(self, tree, parents, message, author):
        identity = {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in [("NAME", author), ("EMAIL", "someone@example.com")]
        }
        options = [word for parent in parents for word in ("-p", parent)]
        return self.text("commit-tree", tree, *options, stdin=message.encode(), **identity)
