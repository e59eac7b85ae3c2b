"""Yali has no Java, so it registers no Java toolchain."""

def _nothing():
    return None

rules_java_dependencies = _nothing
rules_java_toolchains = _nothing
