"""The ``handtraj`` command: argument parsing and printing only. Heavy imports happen inside each command."""
