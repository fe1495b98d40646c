"""The replication of "Thinking vs. NoThinking". docs/replication.md is its manual."""
