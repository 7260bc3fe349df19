"""What is stored in Redis. Later releases must read all of it: see docs/stored-format.md.

Times are milliseconds on Redis's clock.
"""
