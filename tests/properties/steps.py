"""The state machine's steps for jobs that have steps: results, waits, signals and children."""

import contextlib

from hypothesis import strategies as st
from hypothesis.stateful import rule

from qworker import ConfigError, JobError
from qworker.jobs.family import Parent, keys_held_by
from qworker.store.format.steps import Adoption, Step, StepStatus
from qworker.store.operations.exchange import Terms
from qworker.store.operations.jobs import Advice
from qworker.store.operations.steps import AwaitStep, SaveStep
from tests.properties.choices import LARGE, chosen, keys, links, picks, plans
from tests.properties.world import SPAN, app

_WAITS = st.sampled_from(("sleep", "receive", "receive with a timeout"))


class Steps:
    @rule(pick=picks, job=picks, name=keys, is_large=st.booleans())
    def finish_step(self, pick, job, name, is_large):
        runner = self.runner(pick)
        job = chosen(runner.jobs, job) or self.job(job)
        if f"step:{name}" not in self.store[f"steps:{job}"]:
            value = f'"{LARGE * is_large}"'.encode()
            step = Step(StepStatus.SUCCEEDED, started=1)
            reply = self.call(SaveStep(job, f"step:{name}", step, value, lease=runner.lease))
            assert (reply is Advice.STOP_AS_LOST) == (job not in runner.jobs)

    @rule(pick=picks, job=picks, wait=_WAITS, name=keys, suspends=st.booleans())
    def begin_wait(self, pick, job, wait, name, suspends):
        runner, job = self.running_job(pick, job)
        if job:
            field = f"{wait.split()[0]}:{name}"
            wanted = Step() if wait == "receive" else Step(span=SPAN * 1000)
            step = self.call(AwaitStep(job, runner.lease, field, wanted))
            assert step.status is StepStatus.SUCCEEDED or (job, field) not in self.ledger.signals
            if not step.status:
                self.note_wait(runner, job, field, step.due, suspends)

    @rule(pick=picks, job=picks, child=links | plans, name=keys, suspends=st.booleans())
    def start_child(self, pick, job, child, name, suspends):
        runner, job = self.running_job(pick, job)
        if job and (field := f"child:{name}") not in self.store[f"steps:{job}"]:
            adoption = Adoption(job, runner.lease, field, Step(number=1))
            parent = Parent(app.store, adoption, keys_held_by(runner.jobs[job].spec))
            with self.watching_writes(), contextlib.suppress(ConfigError):
                app.store.run(self.build(child).start_for(parent))
                self.note_wait(runner, job, field, None, suspends)

    @rule(job=picks, name=keys, is_large=st.booleans())
    def send_signal(self, job, name, is_large):
        job = chosen(self.ledger.waits, job) or self.job(job)
        try:
            if app.handle(job).signal(str(name), LARGE * is_large):
                assert (job, f"receive:{name}") not in self.ledger.signals
                self.ledger.signals.add((job, f"receive:{name}"))
        except JobError:
            assert job not in self.store.jobs or self.store.jobs[job].status == "failed"

    def running_job(self, pick, job):
        runner = self.runner(pick)
        return runner, chosen([j for j, state in runner.jobs.items() if not state.crash], job)

    def note_wait(self, runner, job, field, due, suspends):
        self.ledger.waits.setdefault(job, {})[field] = due
        if suspends:
            self.look()
            ends = ["suspend" if each == job else "go on" for each in runner.jobs]
            self.settle_and_claim(runner, ends, 0, Terms())
