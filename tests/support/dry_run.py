"""A real API server's verdict on a NodePool or an EC2NodeClass."""

import json

import yaml

from tests.support.outside import public_data
from tests.support.validity_cases import changed

_STRICT = "?dryRun=All&fieldValidation=Strict"
_FILES = (
    "karpenter.sh_nodepools.yaml",
    "karpenter.sh_nodepools.v1beta1.yaml",
    "karpenter.k8s.aws_ec2nodeclasses.yaml",
)


def public_crds():
    return [yaml.load(public_data(f"crds/{name}").read_text(), yaml.CSafeLoader) for name in _FILES]


class DryRun:
    """Each schema gets a group of its own, so that one server holds several releases."""

    def __init__(self, plane, crds, prefix="r"):
        self._plane, self.served, renamed = plane, {}, []
        for spec in (crd["spec"] for crd in crds):
            for version in spec["versions"]:
                group, names = f"{prefix}.{version['name']}.{spec['group']}", spec["names"]
                self.served[f"{spec['group']}/{version['name']}", names["kind"]] = (
                    f"{group}/{version['name']}",
                    names["plural"],
                )
                own = {
                    "group": group,
                    "versions": [version | {"storage": True}],
                    "conversion": None,
                }
                metadata = {"name": f"{names['plural']}.{group}"}
                renamed.append({"metadata": metadata, "spec": spec | own})
        plane.install(renamed)

    def rejection(self, found, before=None):
        """The server's message, or None."""
        api_version, plural = self.served[found["apiVersion"], found["kind"]]
        path, found = f"/apis/{api_version}/{plural}", found | {"apiVersion": api_version}
        if not before:
            return self._refusal("POST", path + _STRICT, found)
        stored = self._plane.request("POST", path, before | {"apiVersion": api_version})["metadata"]
        path += f"/{stored['name']}"
        try:
            found = changed(found, {"metadata.resourceVersion": stored["resourceVersion"]})
            return self._refusal("PUT", path + _STRICT, found)
        finally:
            self._plane.request("DELETE", path)

    def _refusal(self, method, path, body):
        try:
            self._plane.request(method, path, body)
        except AssertionError as error:
            status = json.loads(error.args[0][2])
            if status["code"] not in (400, 422):
                raise
            return status["message"]
        return None
