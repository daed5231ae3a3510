"""A hold is a fence that stays between runs. These files choose, verify and renew holds."""
