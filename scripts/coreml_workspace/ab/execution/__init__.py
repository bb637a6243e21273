"""Get results from the store if they are still valid, and else from a pool of warm workers."""
