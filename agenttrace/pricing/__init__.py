"""Price lists and cost calculation."""
