"""What the tests share: object builders, a real control plane, and ways to disturb it."""
