"""The cost allocation tags that tie an instance to its cluster and pool."""

import re

from bot.billing.content import column_key
from bot.billing.spelling import Sql
from bot.billing.table import BillTable

CLUSTER = ("aws:eks:cluster-name", "eks:eks-cluster-name", "eks:cluster-name")
POOL = ("karpenter.sh/nodepool", "eks:nodegroup-name")


def from_columns(table: BillTable) -> Sql:
    """Select the legacy report's tags, which have a column each."""
    columns = {key.removeprefix("user"): sql for key, sql in table.texts("resourceTags").items()}
    fields = (f"'{tag}': {columns.get(column_key(tag), 'NULL')}" for tag in CLUSTER + POOL)
    return f"{{{', '.join(fields)}}}"


def value(tags: Sql, names: tuple[str, ...]) -> Sql:
    """Select the first of these tags, or '', from a map, JSON or Athena's {key=value} text."""
    keys = "|".join(re.sub("[^a-z]", "[^a-z]", name) for name in names)
    pattern = rf'(?i)["{{ ](?:resourceTags/)?(?:user[:_])?(?:{keys})(?:":\s*"|=)([^",}}]+)'
    text = f"if(typeof({tags}) = 'VARCHAR', {tags}::VARCHAR, to_json({tags})::VARCHAR)"
    return f"coalesce(regexp_extract({text}, '{pattern}', 1), '')"
