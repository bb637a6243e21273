"""What an A/B found: its types, their JSON, the verdicts and the merging of shards. Pure."""
