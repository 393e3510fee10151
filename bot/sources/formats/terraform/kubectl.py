"""The data sources that turn files into manifests."""

import re

from bot.sources.documents import dig, objects_in
from bot.sources.formats.terraform.evaluation import EvaluationScope
from bot.sources.formats.terraform.runs import CHECKOUT
from bot.sources.formats.terraform.values import (
    Value,
    ValueKind,
    as_text,
    from_sketch,
    unknown,
)
from bot.sources.patterns import UNKNOWN_MARK
from renderers.yaml_splice import YamlError

_SEPARATOR = re.compile(r"^---[ \t]*\r?$", re.MULTILINE)


def documents(scope: EvaluationScope, settings: Value, name: str) -> Value:
    """Return an attribute of `kubectl_path_documents` or `kubectl_file_documents`."""
    pattern, texts = settings.get("pattern").data, [settings.get("content")]
    if isinstance(pattern, str):
        variables = None if settings.get("disable_template").data else settings.get("vars")
        paths = scope.run.matching(pattern)
        texts = [scope.file(Value(f"{CHECKOUT}/{path}"), variables) for path in paths]
    if name not in ("documents", "manifests") or any(text.data is None for text in texts):
        return unknown(settings)
    found = [
        from_sketch(document, text.sites)
        for text in texts
        for document in _SEPARATOR.split(as_text(text.plain))
        if document.strip()
    ]
    if name == "documents":
        return Value(found)
    return Value({_self_link(text) or str(index): text for index, text in enumerate(found)})


def _self_link(document: Value) -> str | None:
    """Return the object's API path, which is its key among `manifests`."""
    try:
        found = next(iter(objects_in(as_text(document.data)).values()), None)
    except YamlError:
        return None
    name, namespace = (dig(found, "metadata", key) for key in ("name", "namespace"))
    if not name or UNKNOWN_MARK.search(f"{name}{namespace}"):
        return None
    version, kind = str(dig(found, "apiVersion")), str(dig(found, "kind")).lower()
    within = f"/namespaces/{namespace}" if namespace else ""
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return f"/{'api' if version == 'v1' else 'apis'}/{version}{within}/{plural}/{name}"


def rendered(scope: EvaluationScope, settings: Value) -> Value:
    """Return what `template_file` makes of a template that `file` has read."""
    sites = settings.get("template").sites
    files = [
        site.node for site in sites if site.kind is ValueKind.TEXT and site.node.kind == "file"
    ]
    if len(files) != 1:
        return unknown(settings)
    return scope.file(Value(f"{CHECKOUT}/{files[0].source.path}"), settings.get("vars"))
