"""Making room on nodes, for waiting pods or for slots. `model.Rooms` is the way in."""
