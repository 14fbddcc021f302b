"""Learning from a click log, in which the top is clicked more whatever stands there."""
