"""What devctl says of plugins and devices."""

import json

import pytest


@pytest.fixture
def listing(devctl):
    def run(*arguments, **options):
        result = devctl("list", "--json", *arguments, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["plugins"]

    return run


@pytest.fixture
def opened(devctl):
    """What `devctl info` says of the device that a name opens."""

    def run(name, **options):
        result = devctl("info", name, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run
