"""Each distribution's density, tails and random draws, given graphs of its arguments."""
