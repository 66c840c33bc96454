"""What a source returns, and the rules that are applied to its rows."""
