def other_hosts(scheduler, pod):
    """The names of the nodes where a replacement of the pod could run, while its own stands."""
    own = scheduler.hosts[pod.node]
    with scheduler.trial():
        scheduler.unbind(pod, own)
        others = (host for host in scheduler.hosts.values() if host is not own)
        return [host.node.name for host in others if scheduler.fits(pod, host)]
