"""Find and prove an edit in a large repository, against one that holds only the pool's files.

python -m benchmarks.sources
"""

import os
import sys
import tempfile
import timeit
from pathlib import Path

from bot.cli.demo import EXAMPLE, ORIGIN
from bot.cluster.dump import read_reports
from bot.model.changes import change_to
from bot.model.edits import Checkout, Edit, RepositoryName
from bot.model.patches import NODE_POOL, Target
from bot.sources.edit import Editor
from bot.sources.proposals import requests_for
from tests.support.repositories import write_files
from tests.support.shop import infra_files

FILES, CHARTS, TARGET = 20_000, 50, 3
POOL = "render-arm"

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  template:
    spec:
      containers:
        - {{name: main, image: example/app}}
"""


def other_files():
    """Charts with their Applications, and manifests and source code for the rest."""
    application = infra_files()["apps/staging.yaml"]
    files = {}
    for index in range(CHARTS):
        name = f"service-{index}"
        files |= {
            f"charts/{name}/Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n",
            f"charts/{name}/values.yaml": f"name: {name}\n",
            f"charts/{name}/templates/app.yaml": DEPLOYMENT.format(name="{{ .Values.name }}"),
            f"apps/{name}.yaml": application.replace("karpenter-pools-staging", name).replace(
                "clusters/staging/karpenter", f"charts/{name}"
            ),
        }
    for index in range(FILES - len(files) - len(infra_files())):
        folder = f"services/{index // 400}/{index // 20}"
        if index % 2:
            files[f"{folder}/{index}.yaml"] = DEPLOYMENT.format(name=f"app-{index}")
        else:
            files[f"{folder}/{index}.py"] = "print('hello')\n" * 100
    return files


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=5))


def edit_in(root, report):
    checkout = Checkout(root, RepositoryName.from_url(ORIGIN), "main", "main", frozenset(["main"]))
    change = change_to(
        report.node_pool(POOL).spec, "karpenter.k8s.aws/instance-family", ("m7g", "c7g")
    )
    [request] = requests_for(Target(NODE_POOL, POOL), [change])
    edit = Editor(report, [checkout], [request.target]).edit(request)
    assert isinstance(edit, Edit), edit
    assert edit.verified


def read_tree(root):
    for folder, _, names in os.walk(root):
        for name in names:
            Path(folder, name).read_bytes()


def main():
    [report] = read_reports([EXAMPLE / "cluster.json.gz"])
    own = {
        path: text
        for path, text in infra_files().items()
        if path.startswith("charts/") or POOL in text
    }
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        write_files(small, own)
        write_files(large, infra_files() | other_files())
        alone, among = (seconds(lambda root=root: edit_in(root, report)) for root in (small, large))
        tree = seconds(lambda: read_tree(large))
    allowed = TARGET * alone + tree
    print(f"The pool's files alone: {alone:.2f} s. Reading the large tree once: {tree:.2f} s.")
    print(
        f"Among {FILES:,} files: {among:.2f} s, {among / allowed:.2f} of the {allowed:.2f} s "
        "allowed."
    )
    return among > allowed


if __name__ == "__main__":
    sys.exit(main())
