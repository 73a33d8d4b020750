"""The write path: batching, transactions and the spool."""
