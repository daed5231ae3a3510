"""The search for a plan. It only proposes: the checker decides."""
