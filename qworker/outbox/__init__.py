"""The outbox: a table in the app's own database, in which a job commits with its transaction.

`table.py` has the SQL, `sending.py` moves rows to Redis, and `relay.py` looks after those that
their producer did not send. Integrations supply the connections.
"""
