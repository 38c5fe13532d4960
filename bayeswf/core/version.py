"""The version of bayeswf."""

VERSION = "0.1.0"
