"""The state that linking needs: an index of earlier calls, streams that are still open, and other proxies."""
