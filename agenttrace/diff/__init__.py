"""Step-by-step comparison of two sessions."""
