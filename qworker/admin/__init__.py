"""What the command line, the dashboard and the metrics read and do. None of it needs job code."""
