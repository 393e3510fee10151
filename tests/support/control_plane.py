"""A real etcd and kube-apiserver on loopback. No kubelet and no controller changes what we load."""

import copy
import http.client
import ipaddress
import json
import secrets
import ssl
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bot.cluster.kinds import KINDS, kind_of
from tests.support.charts import render
from tests.support.objects import namespace
from tests.support.outside import program, public_data
from tests.support.server import PATIENCE_SECONDS, eventually, free_port

KARPENTER_CRDS = (
    "karpenter.sh_nodepools.yaml",
    "karpenter.sh_nodeclaims.yaml",
    "karpenter.k8s.aws_ec2nodeclasses.yaml",
)
# These would refuse or alter an object that has been through admission once.
_ADMISSION = (
    "DefaultStorageClass,DefaultTolerationSeconds,MutatingAdmissionWebhook,Priority,RuntimeClass,"
    "ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition,ValidatingAdmissionWebhook"
)
_IDLE_SECONDS = 60  # the API server hangs up after 90
_SET_BY_THE_SERVER = ("resourceVersion", "uid", "managedFields", "finalizers", "deletionTimestamp")


def write_certificate(folder):
    """`tls.crt` and `tls.key`: self-signed, for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "tls.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "tls.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain)
    )


def write_kubeconfig(file, server, user, certificate=None):
    """Its one context is named `test`."""
    trust = {"certificate-authority": str(certificate)} if certificate else {}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, **trust}}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    file.write_text(json.dumps(config))
    return file


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._token = secrets.token_hex()
        self._processes = {}
        self._threads = threading.local()
        self._connections = []
        write_certificate(folder)
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.admin = self.kubeconfig(folder / "admin", token=self._token)

    def start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._start(
            "etcd",
            "--data-dir=etcd-data",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )

    def start_api_server(self):
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--storage-media-type=application/json",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=tls.key",
            "--service-account-signing-key-file=tls.key",
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=172.20.0.0/16",
            "--feature-gates=SizeBasedListCostEstimate=false",  # needs a newer etcd
            "--allow-privileged=true",
            "--enable-priority-and-fairness=false",
            f"--disable-admission-plugins={_ADMISSION}",
        )
        eventually(self._is_ready, lambda: self.log("kube-apiserver")[-3000:])

    def start_scheduler(self, *flags, extenders=()):
        """It binds pending pods, and preempts none."""
        no_preemption = {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.admin), "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "profiles": [{"schedulerName": "default-scheduler", "plugins": no_preemption}],
            "extenders": list(extenders),
        }
        (self.folder / "scheduler.json").write_text(json.dumps(config))
        self._start("kube-scheduler", "--config=scheduler.json", "--secure-port=0", *flags)

    def stop(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()
        self._hang_up()

    def runs(self, name):
        return name in self._processes

    def close(self):
        for name in reversed(list(self._processes)):
            self.stop(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def kubeconfig(self, file, **user):
        return write_kubeconfig(file, self.url, user, self.certificate)

    def kubectl(self, *args, stdin=None):
        options = [f"--kubeconfig={self.admin}", f"--cache-dir={self.folder / 'cache'}"]
        return _run(program("kubectl"), *options, *args, stdin=stdin)

    def etcdctl(self, *args):
        return _run(program("etcdctl"), f"--endpoints={self._etcd}", *args)

    def request(self, method, path, body=None):
        """As the administrator."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media}
        connection = self._connection()
        if time.monotonic() - self._threads.used_at > _IDLE_SECONDS:
            connection.close()
        self._threads.used_at = time.monotonic()
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        answer = response.read()
        assert response.status < 300 or b"AlreadyExists" in answer, (method, path, answer)
        return json.loads(answer)

    def install_karpenter(self, files=KARPENTER_CRDS):
        self.install([yaml.safe_load(public_data(f"crds/{name}").read_text()) for name in files])

    def install_agent(self):
        """The chart, in the namespace `nodeopt`. No controller makes its pod."""
        self.create(namespace("nodeopt"))
        self.kubectl("create", "-f-", stdin=yaml.safe_dump_all(render("agent").values()))

    def install_open_crds(self, *names):
        """Kinds whose real CRD we do not have, with a schema that takes anything."""
        self.install([_open_crd(kind) for kind in KINDS if kind.name in names])

    def load(self, objects):
        """A dump's objects, each with its status. The server resets their creation times."""
        implied = {each["metadata"].get("namespace", "default") for each in objects}
        namespaces = {name: namespace(name) for name in implied} | {
            each["metadata"]["name"]: each for each in objects if each["kind"] == "Namespace"
        }
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.create, namespaces.values()))
            list(pool.map(self.create, (each for each in objects if each["kind"] != "Namespace")))

    def delete(self, item, **options):
        self.request("DELETE", f"{_collection(item)}/{item['metadata']['name']}", options or None)

    def token(self, account="nodeopt-agent"):
        path = f"/api/v1/namespaces/nodeopt/serviceaccounts/{account}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def create(self, item):
        item = copy.deepcopy(item)
        for field in _SET_BY_THE_SERVER:
            item["metadata"].pop(field, None)
        if item["kind"] == "Job" and "selector" in item["spec"]:
            item["spec"]["manualSelector"] = True  # it names the old uid
        status = item.pop("status", None)
        if status and item["kind"] == "Node":
            # Nothing may ever call the addresses of the cluster that a dump came from.
            status["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
        self.request("POST", _collection(item), item)
        if status:
            status.pop("qosClass", None)  # derived, and immutable
            path = f"{_collection(item)}/{item['metadata']['name']}/status"
            self.request("PATCH", path, {"status": status})

    def install(self, crds):
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        for crd in crds:
            self.request("POST", path, crd)

        def established():
            lists = (crd["status"].get("conditions") for crd in self.request("GET", path)["items"])
            return all(
                ("Established", "True") in [(c["type"], c["status"]) for c in conditions or ()]
                for conditions in lists
            )

        eventually(established)

    def _start(self, name, *flags):
        with (self.folder / f"{name}.log").open("w") as log:
            self._processes[name] = subprocess.Popen(
                [program(name), *flags], cwd=self.folder, stdout=log, stderr=log
            )

    def _is_ready(self):
        for name, process in self._processes.items():
            assert process.poll() is None, self.log(name)[-3000:]
        try:
            self._connection().request("GET", "/readyz")
            return self._connection().getresponse().read() == b"ok"
        except (OSError, http.client.HTTPException):
            self._hang_up()
            return False

    def _connection(self):
        """One for each thread, kept open: a handshake costs more than a request."""
        if not hasattr(self._threads, "connection"):
            trust = ssl.create_default_context(cafile=self.certificate)
            self._threads.connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=PATIENCE_SECONDS, context=trust
            )
            self._threads.used_at = time.monotonic()
            self._connections.append(self._threads.connection)
        return self._threads.connection

    def _hang_up(self):
        for connection in self._connections:
            connection.close()


@contextmanager
def running_control_plane(*, scheduler=False):
    with tempfile.TemporaryDirectory() as folder:
        plane = ControlPlane(Path(folder))
        try:
            plane.start_etcd()
            plane.start_api_server()
            if scheduler:
                plane.start_scheduler()
            yield plane
        finally:
            plane.close()


def _run(*words, stdin=None):
    result = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _collection(item):
    kind = kind_of(item["kind"], item["apiVersion"])
    scope = f"/namespaces/{item['metadata'].get('namespace', 'default')}" if kind.namespaced else ""
    return f"/{'apis' if kind.group else 'api'}/{item['apiVersion']}{scope}/{kind.plural}"


def _open_crd(kind):
    version = {
        "name": kind.versions[0],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        },
    }
    spec = {
        "group": kind.group,
        "names": {"kind": kind.name, "plural": kind.plural},
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "versions": [version],
    }
    # Groups under k8s.io need this annotation.
    approval = {"api-approved.kubernetes.io": "unapproved, for tests"}
    metadata = {"name": f"{kind.plural}.{kind.group}", "annotations": approval}
    return {"metadata": metadata, "spec": spec}
