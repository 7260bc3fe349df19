import pytest

JOBS = """
@app.job
def charge(customer: str):
    raise ValueError(f"余额不足 {customer}")
"""


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_commands_print_text_that_the_terminal_cannot_encode(project, encoding):
    env = {"PYTHONIOENCODING": encoding}
    handle = project.define(JOBS).charge.dispatch("王 💳")
    project.drain(env=env)
    assert "\\u4f59" in project.run("show", handle.id, env=env).stdout
    assert "ValueError" in project.run("failed", "list", env=env).stdout
    assert project.json("failed", "list", env=env) == project.json("failed", "list")
