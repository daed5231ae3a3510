"""Upper bounds on gain, and lower bounds on evictions. Each comes from a relaxation."""
