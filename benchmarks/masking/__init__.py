"""Measures the recall and the false masks of the masking rules on model-labelled cases."""
