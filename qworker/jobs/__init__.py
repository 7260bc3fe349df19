"""Defining a job, dispatching it, following it through a handle, and what it sees as it runs."""
