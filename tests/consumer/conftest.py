from tests.support.consuming import engine, new_topic, postgres_url  # noqa: F401
