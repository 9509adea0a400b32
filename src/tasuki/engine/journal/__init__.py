"""A thread's state, as a fold of its events. Nothing here calls user code or needs the team."""
