"""Settings of runs. Each field is also the command-line flag of the same name."""
