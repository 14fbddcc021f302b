"""Learning from judgments, clicks or the catalogue alone. Every method runs in `loop.train`."""
