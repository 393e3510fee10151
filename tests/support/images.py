"""Pods whose containers name their images, and tell the digests that they run."""

import hashlib

from tests.support.objects import container, pod, workload


def digest(name):
    return f"sha256:{hashlib.sha256(name.encode()).hexdigest()}"


def running(name, on, *images, init=(), ready=True, ids=None, cpu="100m", memory="128Mi", **fields):
    """A pod with a container for each image. `ids` gives an image another digest than its own."""

    def statuses(of):
        return [
            {
                "name": _name(image),
                "ready": ready,
                "imageID": f"{image.split('@')[0]}@{(ids or {}).get(image, digest(image))}",
            }
            for image in of
        ]

    first, *others = containers(*images)
    first["resources"]["requests"] = {"cpu": cpu, "memory": memory}
    status = {"containerStatuses": statuses(images), "initContainerStatuses": statuses(init)}
    spec = {"containers": [first, *others], "initContainers": containers(*init)}
    return pod(name, on, status=status, **spec, **fields)


def deployed(kind, name, *images, **fields):
    return workload(kind, name, containers=containers(*images), **fields)


def containers(*images):
    return [container(_name(image), image=image) for image in images]


def _name(image):
    return image.split("@")[0].rpartition("/")[2].partition(":")[0]
