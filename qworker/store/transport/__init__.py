"""Carries requests to Redis and back.

redis-py opens every connection (`opening.py`). What is particular to qworker is here: finding
the primary again, resending a request without repeating its effect, and saying what is wrong.
"""
