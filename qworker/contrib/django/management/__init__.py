"""What Django searches for commands."""
