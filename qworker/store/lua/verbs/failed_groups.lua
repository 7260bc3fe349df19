-- Reply: each group's count, and each group's latest error.
return { call('HGETALL', '@failed:groups'), call('HGETALL', '@failed:latest') }
