"""Jobs that are queued by other jobs' ends or by the clock: chains, batches and schedules."""
