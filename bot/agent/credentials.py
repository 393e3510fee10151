"""Where the API server is and who we are: a kubeconfig's context, or the pod's ServiceAccount."""

import logging
import os
from pathlib import Path
from typing import Any

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader

from bot.model.encoding import decode_text
from bot.model.errors import InputError

# The library logs each error that it then raises.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)

# What the library raises for a malformed kubeconfig. Its messages quote the file, tokens included.
_MALFORMED = (ConfigException, yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError)


async def load_credentials(context: str | None) -> Configuration:
    configuration = Configuration()
    if context is None:
        _load_service_account(configuration)
    else:
        await _load_context(configuration, context)
    return configuration


def current_context() -> str:
    paths = _kubeconfig_paths()
    if context := _merged(paths).get("current-context"):
        return str(context)
    raise InputError(f"{paths} has no current context. Give --context.")


def _load_service_account(configuration: Configuration) -> None:
    try:
        load_incluster_config(configuration)
    except ConfigException as error:
        raise InputError(
            f"There is no ServiceAccount here ({str(error).rstrip('.')}). "
            "Outside a pod, give --context."
        ) from error


async def _load_context(configuration: Configuration, context: str) -> None:
    paths = _kubeconfig_paths()
    try:
        await _loader(paths, context).load_and_set(configuration)
    except OSError as error:
        raise InputError(
            f"The context {context!r} needs {error.filename}: {error.strerror}. "
            f"Install it, or correct {paths}."
        ) from error
    except _MALFORMED as error:
        if str(error).startswith("exec: process returned"):
            raise InputError(
                f"The login command of the context {context!r} failed "
                f"({str(error).removeprefix('exec: ')}). Log in again."
            ) from error
        raise InputError(
            f"Cannot load the context {context!r} from {paths}. "
            f"`kubectl --context {context} version` shows what is wrong."
        ) from None


def _kubeconfig_paths() -> str:
    return os.getenv("KUBECONFIG") or "~/.kube/config"


def _loader(paths: str, context: str) -> KubeConfigLoader:
    merged = _merged(paths)
    names = sorted(str(entry["name"]) for entry in merged["contexts"])
    if context not in names:
        raise InputError(
            f"{paths} has no context {context!r}. It has: {', '.join(names) or 'none'}."
        )
    return KubeConfigLoader(
        ConfigNode(paths, merged), active_context=context, config_base_path=None
    )


def _merged(paths: str) -> dict[str, Any]:
    """Merge kubeconfigs as kubectl does: the first to give a name or a current context wins.

    The library's merger takes the last current context, and fails on an empty or UTF-16 file.
    """
    named = (Path(path).expanduser() for path in paths.split(os.pathsep) if path)
    files = [file for file in named if file.exists()]
    if not files:
        raise InputError(f"There is no kubeconfig at {paths}. Run `aws eks update-kubeconfig`.")
    sections: dict[str, dict[str, ConfigNode]] = {"clusters": {}, "contexts": {}, "users": {}}
    current = None
    for file in files:
        try:
            config = yaml.safe_load(decode_text(file.read_bytes(), str(file))) or {}
            current = current or config.get("current-context")
            for section, by_name in sections.items():
                for entry in config.get(section) or ():
                    by_name.setdefault(entry["name"], ConfigNode(section, entry, str(file)))
        except OSError as error:
            raise InputError(f"Cannot read the kubeconfig {file}: {error.strerror}.") from error
        except _MALFORMED:
            raise InputError(
                f"{file} is not a valid kubeconfig. `kubectl config view` shows what is wrong."
            ) from None
    merged = {section: list(by_name.values()) for section, by_name in sections.items()}
    return {**merged, "current-context": current}
