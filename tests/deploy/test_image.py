"""What can be told of the Dockerfile without a container engine."""

import re
import tomllib

from tests.support.charts import pod_of, render
from tests.support.outside import ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
COPIED = {
    source
    for sources in re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    for source in sources.split()
}


def test_each_architecture_gets_the_tested_helm_and_kustomize_by_checksum():
    pins = dict(re.findall(r"([\w-]+)=([\d.]+)", (ROOT / "Makefile").read_text()))
    helm, kustomize = pins["kubernetes-helm"], pins["kustomize"]
    sums = set()
    for arch in ("amd64", "arm64"):
        stage = DOCKERFILE.partition(f"AS archives-{arch}\n")[2].partition("FROM")[0]
        (one, first), (two, second) = re.findall(r"ADD --checksum=sha256:(\w{64}) +(\S+)", stage)
        assert first.endswith(f"/helm-v{helm}-linux-{arch}.tar.gz")
        assert second.endswith(f"/v{kustomize}/kustomize_v{kustomize}_linux_{arch}.tar.gz")
        sums |= {one, two}
    assert len(sums) == DOCKERFILE.count("\nADD ")


def test_the_build_copies_all_that_the_wheel_holds_and_nothing_else_is_sent():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel.get("force-include", ()), project["project"]["readme"]}
    assert needed <= COPIED
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert {line[1:] for line in ignored if line.startswith("!")} == COPIED


def test_the_charts_run_as_the_images_user():
    user = pod_of(render("server"))["spec"]["securityContext"]["runAsUser"]
    assert f"\nUSER {user}\n" in DOCKERFILE
