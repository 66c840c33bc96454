"""What sweeps record of each seed, and what is read from that record."""
