"""What runs when: one planner, and an executor each for `run`, `serve` and the workers."""
