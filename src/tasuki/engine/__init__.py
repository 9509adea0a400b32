"""The one loop, and the frames, views and limits that it works on."""
