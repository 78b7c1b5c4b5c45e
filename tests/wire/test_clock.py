from vertree.wire import clock


def test_the_clock_follows_a_running_process_and_leaves_out_its_pause(monkeypatch):
    monkeypatch.setattr(clock, "_last_reading", (100.0, 0.0))
    system_times = iter([100.25, 100.5, 4000.0, 4000.25])
    monkeypatch.setattr(clock, "monotonic", lambda: next(system_times))
    assert [clock.awake_seconds() for _ in range(4)] == [0.25, 0.5, 1.5, 1.75]
