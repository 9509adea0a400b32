from postgres_fixtures import postgres_url  # noqa: F401
from stores.conftest import location  # noqa: F401
