"""Building: the flow that `build`, `verify` and `bisect` share."""
