import collections
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import click
import psutil

from qworker.store.format.keys import namespace
from tests.chaos.checker import check
from tests.chaos.jobs import app
from tests.chaos.memory import MB, is_flat, levels
from tests.chaos.rig import Rig
from tests.chaos.workload import STEADY, Workload

_PRUNED_AFTER = 10


@click.command(context_settings={"show_default": True})
@click.option("--minutes", type=click.FloatRange(0.5), default=20)
@click.option("--rate", type=click.IntRange(1), default=100, help="Jobs a second.")
@click.option("--seed", default=1, help="Fixes the jobs.")
def main(minutes, rate, seed):
    """Runs a steady stream of mixed jobs, and exits 1 unless memory is flat after warm-up."""
    with (
        tempfile.TemporaryDirectory(prefix="qworker-soak-") as directory,
        Rig(Path(directory), retry_after=15, fleet=[(1, 1), (1, 8)]) as rig,
    ):
        workload = Workload(Random(seed), STEADY, rig.start().record)
        samples = _stream(rig, workload, round(minutes * 60), rate)
        violations = check(rig.finish())
    click.echo(f"{workload.accepted:,} jobs in {minutes:g} minutes, {len(violations)} violations")
    for violation in violations[:30]:
        click.echo(f"  {violation.rule}: {violation.key} {violation.detail}")
    problems = len(violations)
    for name, series in samples.items():
        early, late = (level / MB for level in levels(series))
        # A process that was replaced would hide its leak.
        is_whole = len(series) > 0.9 * max(map(len, samples.values()))
        verdict = "replaced" if not is_whole else "flat" if is_flat(series) else "GROWING"
        click.echo(f"{name:<24} {early:7.2f} MB -> {late:7.2f} MB  {verdict}")
        problems += verdict != "flat"
    sys.exit(1 if problems else 0)


def _stream(rig, workload, seconds, rate):
    samples, began = collections.defaultdict(list), time.monotonic()
    for second in range(1, seconds + 1):
        workload.dispatch(second * rate - workload.accepted)
        time.sleep(max(began + second - time.monotonic(), 0))
        _shorten_retention(rig)
        samples["Redis"].append(_dataset_size(rig.redis.client))
        for worker in rig.workers:
            processes = {"": psutil.Process(worker.process.pid)}
            processes |= {f" runner {runner.pid}": runner for runner in worker.runners()}
            for suffix, process in processes.items():
                samples[worker.name + suffix].append(process.memory_info().rss)
    return samples


def _shorten_retention(rig):
    """Failed jobs stay until they are pruned, and ended workflows for up to a day."""
    rig.prune_failures(older_than=_PRUNED_AFTER)
    client, expiry = rig.redis.client, namespace(app.name) + "expiry"
    if ended := [key for key in client.zrange(expiry, 0, -1) if b":flow:" in key]:
        client.zadd(
            expiry, dict.fromkeys(ended, (time.time() + _PRUNED_AFTER) * 1000), lt=True, xx=True
        )


def _dataset_size(client):
    memory = client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]


main()
