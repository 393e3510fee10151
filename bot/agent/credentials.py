"""Where the API server is and who we are: a kubeconfig's context, or the pod's ServiceAccount."""

import logging
import os

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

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


def _load_service_account(configuration: Configuration) -> None:
    try:
        load_incluster_config(configuration)
    except ConfigException as error:
        raise InputError(
            f"There is no ServiceAccount here ({str(error).rstrip('.')}). "
            "Outside a pod, give --context."
        ) from error


async def _load_context(configuration: Configuration, context: str) -> None:
    paths = os.getenv("KUBECONFIG") or "~/.kube/config"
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


def _loader(paths: str, context: str) -> KubeConfigLoader:
    merged = KubeConfigMerger(paths).config
    if merged is None:
        raise InputError(f"There is no kubeconfig at {paths}. Run `aws eks update-kubeconfig`.")
    names = sorted(str(each["name"]) for each in merged.value["contexts"])
    if context not in names:
        raise InputError(
            f"{paths} has no context {context!r}. It has: {', '.join(names) or 'none'}."
        )
    return KubeConfigLoader(merged, active_context=context, config_base_path=None)
