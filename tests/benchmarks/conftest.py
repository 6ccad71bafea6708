import time

import pytest

RATIOS = []


@pytest.fixture
def ratio(benchmark, request):
    """Return how many times as fast `subject` is as `peer`. They take turns; `pool` combines the rounds."""

    def measure(subject, peer, rounds=7, pool=min):
        peer_times = []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_times.append(time.perf_counter() - start)

        benchmark.pedantic(subject, setup=time_peer, rounds=rounds)
        if benchmark.disabled:
            pytest.skip("benchmarks are disabled")
        own, other = pool(benchmark.stats.stats.data), pool(peer_times)
        benchmark.extra_info.update(peer_s=other, ratio=other / own)
        RATIOS.append(f"{other / own:8.2f} x  ({own:.4g} s against {other:.4g} s)  {request.node.name}")
        return other / own

    return measure


def pytest_terminal_summary(terminalreporter):
    if RATIOS:
        terminalreporter.section("speed against peers")
        terminalreporter.write_line("\n".join(RATIOS))
