"""What each command reports, as data. `result.Result` is what the views are made from."""
