"""What keeps going: the scheduler, the sweeps that keep history, the alerts and the workers."""
