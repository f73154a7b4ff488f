"""Set-up for development: servers and programs that tests and the demo need."""
