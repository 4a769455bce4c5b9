"""Helpers for the tests of finding plugins."""

import re


def named(plugins, name):
    (plugin,) = (plugin for plugin in plugins if plugin["name"] == name)
    return plugin


def assert_error(plugin, pattern):
    assert (plugin["status"], plugin["devices"]) == ("error", [])
    assert re.search(pattern, plugin["reason"]), plugin["reason"]
