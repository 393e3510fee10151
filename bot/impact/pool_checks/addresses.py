"""The finding that a pool's nodes take more pods than they can network."""

from collections.abc import Iterator

from bot.model.review import Finding
from bot.model.text import code, count
from bot.simulation.pool import Pool


def few_addresses(pool: Pool) -> Iterator[Finding]:
    shortages = {
        instance.name: shortage
        for instance in pool.instances
        if (shortage := pool.launcher.address_shortage(instance))
    }
    if not shortages:
        return
    name = min(shortages, key=lambda name: (shortages[name].addresses, name))
    shortage = shortages[name]
    nodes = sum(host.node.instance_type in shortages for host in pool.hosts)
    detail = (
        f"The scheduler may give {count(nodes, 'node')} more pods than the VPC CNI has addresses "
        f"for: {code(name)} advertises {shortage.advertised} and can network "
        f"{shortage.addresses}. Further pods would never start. {shortage.cure}"
    )
    yield Finding("few-addresses", "reliability", "maxPods", None, detail)
