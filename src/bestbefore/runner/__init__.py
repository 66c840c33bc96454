"""One run of a seed: take the lease, fetch, check, publish."""
