-- Reply: Redis's time in microseconds; the restart flag, and the process whose child set it.
return { precise_now * 1000, call('HMGET', '@control', 'restart', 'restart_by') }
