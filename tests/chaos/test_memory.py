from tests.chaos.memory import MB, is_flat


def test_warm_up_and_spikes_are_flat():
    assert is_flat([min(20 + n, 40) * MB + (n % 10 == 0) * 9 * MB for n in range(90)])


def test_a_slow_leak_is_not_flat():
    assert not is_flat([40 * MB + n * MB / 20 for n in range(90)])
