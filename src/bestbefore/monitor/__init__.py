"""The health report, sweeps, what they record, and the alerts that they send."""
