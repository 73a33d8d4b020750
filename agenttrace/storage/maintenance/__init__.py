"""Operations on existing data: retention, garbage collection, repricing and transfer."""
