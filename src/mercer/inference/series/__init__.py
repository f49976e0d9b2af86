"""A time series as a trend, seasons and correlated noise: a GP whose cost is linear in time."""
