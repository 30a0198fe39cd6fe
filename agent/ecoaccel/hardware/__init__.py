"""What udev and the vendors' libraries say about this machine."""
