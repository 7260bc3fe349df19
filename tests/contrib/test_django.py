import textwrap

import pytest


@pytest.fixture
def site(project):
    files = {
        "settings.py": """
            SECRET_KEY = "test"
            INSTALLED_APPS = ["shop", "django.contrib.contenttypes"]
            DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
            DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
            """,
        "shop/__init__.py": "",
        "shop/models.py": """
            from django.db import models

            class Order(models.Model):
                pass
            """,
        "shop/jobs.py": f"""
            from {project.module} import *
            from asgiref.sync import sync_to_async
            from django.db import connection
            from shop.models import Order

            def visit(what):
                note(what, was_open=connection.connection is not None)
                connection.ensure_connection()

            @app.job
            def plain():
                visit("visit")
                raise ValueError

            @plain.on_failure
            def hook(failure):
                visit("visit")

            @app.job
            async def brief():
                await sync_to_async(visit)("brief")

            @app.job
            async def lengthy():
                await sync_to_async(visit)("lengthy")
                await (await brief.adispatch()).aresult()
                await sync_to_async(visit)("lengthy")
            """,
    }
    (project.path / "shop").mkdir()
    for name, source in files.items():
        (project.path / name).write_text(textwrap.dedent(source))
    project.write(
        """
        from qworker.contrib.django import Django
        app = App(app.name, integrations=[Django("settings")])
        """
    )
    return project


@pytest.mark.parametrize(("max_age", "reused"), [(0, False), (600, True)])
def test_a_worker_finds_the_jobs_and_keeps_a_connection_for_its_max_age(site, max_age, reused):
    with open(site.path / "settings.py", "a") as file:
        file.write(f"DATABASES['default']['CONN_MAX_AGE'] = {max_age}\n")
    site.run("dispatch", "shop.jobs.plain")

    site.drain()

    assert [entry["was_open"] for entry in site.journal("visit")] == [False, reused]


def test_async_jobs_do_not_share_or_close_each_others_connections(site):
    site.run("dispatch", "shop.jobs.lengthy")
    site.work("--concurrency", 2)

    assert [entry["was_open"] for entry in site.wait_for("lengthy", 2)] == [False, True]
    assert [entry["was_open"] for entry in site.journal("brief")] == [False]


def test_a_worker_without_settings_says_what_is_missing(site):
    site.write(
        """
        from qworker.contrib.django import Django
        app = App(app.name, integrations=[Django()])
        """
    )
    site.env.pop("DJANGO_SETTINGS_MODULE", None)

    assert "DJANGO_SETTINGS_MODULE" in site.run("work", "--once", code=1).output
