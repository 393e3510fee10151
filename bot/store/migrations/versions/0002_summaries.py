"""What each cluster's review tells the others."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "summaries",
        sa.Column("cluster", sa.Text, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
