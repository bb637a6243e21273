"""Getting cases run: from the store if a record still holds, else by a pool of warm workers."""
