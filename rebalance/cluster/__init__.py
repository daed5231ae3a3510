"""Everything that talks to a cluster. `connection.connect` is the way in."""
