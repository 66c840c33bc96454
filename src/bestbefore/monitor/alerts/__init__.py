"""From reports to incidents, from incidents to messages, and those to their targets."""
