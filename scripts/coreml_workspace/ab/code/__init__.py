"""Python source as functions and import-time steps: what differs, and what ran. Pure."""
