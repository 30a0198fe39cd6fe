"""When the identity provider last vouched for each person."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("users", sa.Column("vouched_at", sa.BigInteger))
