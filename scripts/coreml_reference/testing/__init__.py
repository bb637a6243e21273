"""What the pytest plugin changes in coremltools' tests, all of it in memory."""
