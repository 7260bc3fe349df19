-- Reply: Redis's time in microseconds.
return precise_now * 1000
