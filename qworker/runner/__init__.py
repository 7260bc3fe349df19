"""A process that imports the app, claims jobs and runs them."""
