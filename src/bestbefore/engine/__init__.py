"""One run of a seed; and the planner that decides what runs when, with its executors."""
