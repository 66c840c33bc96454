"""Reading the dates that publishers give, and working out how recent they make the content."""
