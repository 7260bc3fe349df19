"""What keeps callers out of each other's way: limits, locks, and a cache that computes once."""
