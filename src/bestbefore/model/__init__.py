"""What a user declares: seeds, budgets, schedules and deadlines. Nothing here does I/O."""
