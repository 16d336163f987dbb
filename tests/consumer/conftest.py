from tests.support.consuming import engine, mariadb_url, new_topic, postgres_url  # noqa: F401
