"""Turns one patch into what an upstream pull request needs."""
