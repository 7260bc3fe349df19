"""The process behind `qworker work`. It never imports application code."""
