-- Reply: Redis's time in microseconds; the generations, and the process whose child last restarted.
return { precise_now * 1000, call('HMGET', '@control', 'restart', 'rolling', 'restart_by') }
