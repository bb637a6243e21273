"""Moves the pin, patches/ and .work/patched together, through a journal."""
