"""What a label may look like, and which keys Karpenter keeps for itself."""

from collections.abc import Iterator

from bot.cluster.validity.release import Version
from bot.cluster.validity.rules import FieldPlace, Violation, all_of, meant, must, text, too_new
from bot.model import keys
from bot.model.text import code

_WORD = r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?"
_PART = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
DOMAIN = rf"{_PART}(\.{_PART})*"
VALUE_FORM = "1 to 63 letters, digits, dots, dashes and underscores"
_ENDS = "with a letter or digit at each end"

LABEL_VALUE = text(rf"(?!.{{64}})({_WORD})?", f"a label value: {VALUE_FORM}, {_ENDS}")
QUALIFIED_NAME = text(rf"({DOMAIN}/)?{_WORD}", f"a name such as `example.com/team`, {_ENDS}")
LABEL_KEY = all_of(
    QUALIFIED_NAME,
    must(
        lambda key: len(key.rpartition("/")[2]) <= 63 and len(key.rpartition("/")[0]) <= 253,
        "A key has at most 253 characters before its slash, and 63 after it.",
    ),
)

_INSTANCE_FACTS = (
    *("category", "family", "generation", "size", "cpu", "cpu-manufacturer", "memory"),
    *("hypervisor", "local-nvme", "ebs-bandwidth", "network-bandwidth"),
    *("encryption-in-transit-supported", "gpu-memory"),
    *("gpu-name", "gpu-manufacturer", "gpu-count"),
    *("accelerator-name", "accelerator-manufacturer", "accelerator-count"),
)
_AWS_LABELS: dict[str, Version] = {f"instance-{fact}": (0, 0) for fact in _INSTANCE_FACTS} | {
    "ec2nodeclass": (1, 1),
    "instance-cpu-sustained-clock-speed-mhz": (1, 1),
    "capacity-reservation-id": (1, 3),
    "capacity-reservation-type": (1, 6),
    "instance-capability-flex": (1, 7),
    "instance-tenancy": (1, 9),
    "capacity-reservation-interruptible": (1, 10),
    "placement-group-id": (1, 11),
    "placement-group-partition": (1, 11),
}
_KUBERNETES_OPENED: Version = (1, 9)
_OPEN_DOMAINS = ("node.kubernetes.io", "node-restriction.kubernetes.io", "kops.k8s.io")
_WELL_KNOWN = {keys.ARCH, keys.OS, keys.ZONE, keys.REGION, *keys.ALIASES}


def unreserved(key: str, at: FieldPlace) -> Iterator[Violation]:
    """Refuse a key that Karpenter reserves. It goes by how a domain ends, dot or no dot."""
    domain, _, name = key.partition("/")
    if key == keys.HOSTNAME or (domain.endswith("karpenter.sh") and key != keys.CAPACITY_TYPE):
        cure = f"Under `karpenter.sh`, a pool may set only {code(keys.CAPACITY_TYPE)}"
        cure = "Remove it" if key == keys.HOSTNAME else cure
        yield at.problem(f"Karpenter keeps {code(key)} for itself. {cure}.")
    elif domain.endswith(keys.KARPENTER_DOMAIN):
        since = _AWS_LABELS.get(name) if domain == keys.KARPENTER_DOMAIN else None
        if since is None:
            yield _unknown_label(key, name, at)
        elif at.release.version < since:
            yield too_new(code(key), since, at)
    elif at.release.version < _KUBERNETES_OPENED and _is_of_kubernetes(key, domain):
        yield at.problem(
            f"{at.release} does not let a pool set {code(key)}. "
            "Use a domain of your own, or `node-restriction.kubernetes.io`."
        )


def _is_of_kubernetes(key: str, domain: str) -> bool:
    is_open = key in _WELL_KNOWN or domain.endswith(_OPEN_DOMAINS)
    return domain.endswith(("kubernetes.io", "k8s.io")) and not is_open


def _unknown_label(key: str, name: str, at: FieldPlace) -> Violation:
    # Without the prefix that most share, or any two of them would look alike.
    short = {label.removeprefix("instance-"): label for label in _AWS_LABELS}
    close = meant(name.removeprefix("instance-"), short)
    cure = "Use one of its instance labels, or a domain of your own."
    if close:
        cure = f"Did you mean {code(f'{keys.KARPENTER_DOMAIN}/{short[close]}')}?"
    if name == "instance-type":
        cure = f"Use {code(keys.INSTANCE_TYPE)}."
    return at.problem(
        f"Karpenter has no label {code(key)}. {cure}", is_sure=not at.release.is_newer
    )
