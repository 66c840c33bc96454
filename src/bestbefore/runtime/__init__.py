"""What any part of the process may use: threads, the log, and secrets."""
