"""Loaded by the default WORKSPACE prefix, and not used."""

JDK_BUILD_TEMPLATE = ""
