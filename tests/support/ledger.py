"""What handlers did to a database, in order. The table has no constraint that could hide a repeat."""


def create(engine):
    serial = "INTEGER" if engine.name == "sqlite" else "BIGSERIAL"
    columns = f"turn {serial} PRIMARY KEY, owner TEXT, key TEXT, number INTEGER"
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE IF NOT EXISTS ledger ({columns})")


def write(connection, owner, messages):
    rows = ", ".join(f"('{owner}', '{each.key().decode()}', {int(each.value())})" for each in messages)
    connection.exec_driver_sql(f"INSERT INTO ledger (owner, key, number) VALUES {rows}")


def read(engine, owner):
    with engine.connect() as connection:
        query = f"SELECT key, number FROM ledger WHERE owner = '{owner}' ORDER BY turn"
        return [tuple(row) for row in connection.exec_driver_sql(query)]
