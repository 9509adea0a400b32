"""The client side of A2A, on the official SDK. It knows nothing of the engine, and loads on first use."""
