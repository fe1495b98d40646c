"""A pytest plugin: the settings under which unit tests and solution notebooks run."""

import os
import tempfile

from hypothesis import settings

from course_utils.authoring.build import QUIET, TEST_SETTINGS

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    for name, value in (TEST_SETTINGS | QUIET).items():
        os.environ.setdefault(name, value)
    scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    os.environ["COURSE_WORK"] = scratch.name
    os.environ["COURSE_CACHE"] = f"{scratch.name}/cache"
