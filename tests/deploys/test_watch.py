import os
import py_compile

from tests.support import wait_until
from tests.support.project import is_gone

SOURCE = """
@app.job
def answer() -> int:
    return {}
"""


def test_watch_follows_a_subtle_save_then_a_syntax_error_then_its_fix(project):
    jobs = project.define(SOURCE.format(1))
    py_compile.compile(jobs.__file__, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = os.stat(jobs.__file__)
    worker = project.work("--watch").ready()
    [first] = worker.runners()

    # Python's bytecode cache cannot see a save that keeps the size and the second.
    file = project.write(SOURCE.format(2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    wait_until(lambda: is_gone(first.pid))
    assert jobs.answer.dispatch().result(timeout=30) == 2

    project.write(SOURCE.format("("))
    worker.wait_for_output("SyntaxError")
    assert jobs.answer.dispatch().result(timeout=30) == 2

    project.write(SOURCE.format(3))
    wait_until(lambda: jobs.answer.dispatch().result(timeout=30) == 3)
    worker.stop()


def test_watch_stays_when_the_code_is_broken_from_the_start(project):
    handle = project.define(SOURCE.format(1)).answer.dispatch()
    project.write(SOURCE.format("("))
    worker = project.work("--watch").wait_for_output("SyntaxError")

    project.write(SOURCE.format(2))

    assert handle.result(timeout=30) == 2
    worker.stop()
